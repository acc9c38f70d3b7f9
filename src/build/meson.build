build_sources = files(
  'assemble.c',
  'build.c',
  'builder.c',
  'content.c',
  'context.c',
  'declare.c',
  'delta.c',
  'git.c',
  'packages.c',
  'recipe.c',
  'set.c',
  'set_requests.c',
  'signature.c',
)
building = declare_dependency(
  link_with: static_library('building', build_sources, dependencies: [compose, image, judge]),
  dependencies: [compose, image, judge],
)
