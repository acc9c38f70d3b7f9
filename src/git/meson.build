git_sources = files('commands.c', 'config.c', 'control.c', 'destinations.c', 'fetch_fence.c', 'index.c', 'settings.c', 'values.c')
git_needs = [base]
git = declare_dependency(
  link_with: static_library('git', git_sources, dependencies: git_needs),
  dependencies: git_needs,
)
