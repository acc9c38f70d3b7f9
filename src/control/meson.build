control_sources = files('control.c', 'exec.c')
control_needs = [store, wire]
control = declare_dependency(
  link_with: static_library('control', control_sources, dependencies: control_needs),
  dependencies: control_needs,
)
