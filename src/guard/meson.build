guard_sources = files('client.c', 'globs.c', 'plan.c')
guard_needs = [base]
guard = declare_dependency(
  link_with: static_library('guard', guard_sources, dependencies: guard_needs),
  dependencies: guard_needs,
)

guard_helper_sources = files(
  'helper/changes.c',
  'helper/config_copy.c',
  'helper/confine.c',
  'helper/disarmed.c',
  'helper/drafts.c',
  'helper/excludes.c',
  'helper/files.c',
  'helper/herald.c',
  'helper/index_view.c',
  'helper/layers.c',
  'helper/listing.c',
  'helper/nodes.c',
  'helper/object_folders.c',
  'helper/policy.c',
  'helper/publish.c',
  'helper/serve.c',
)
guard_helper_needs = [guard, git, linux, libraries['fuse3'], libraries['libseccomp']]
guard_helper = declare_dependency(
  link_with: static_library('guard-helper', guard_helper_sources, dependencies: guard_helper_needs),
  dependencies: guard_helper_needs,
)
programs += {'kitbox-guard': {
  'main': static_library('kitbox-guard', 'helper/main.c', dependencies: [guard_helper]),
  'needs': [guard_helper],
}}
