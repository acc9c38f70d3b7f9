git_sources = files('config.c', 'control.c', 'index.c', 'settings.c')
git_needs = [base]
git = declare_dependency(
  link_with: static_library('git', git_sources, dependencies: git_needs),
  dependencies: git_needs,
)
