judge_sources = files(
  'annotations.c',
  'citations.c',
  'declarations.c',
  'files.c',
  'judge.c',
  'launch.c',
  'packages.c',
  'set.c',
  'sources.c',
  'subject.c',
)
judge = declare_dependency(
  link_with: static_library('judge', judge_sources, dependencies: [kit, image]),
  dependencies: [kit, image],
)
