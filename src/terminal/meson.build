terminal_sources = files('filter.c')
terminal_needs = [base]
terminal = declare_dependency(
  link_with: static_library('terminal', terminal_sources, dependencies: terminal_needs),
  dependencies: terminal_needs,
)
