wire_sources = files('init.c', 'mux.c', 'pump.c', 'walk_extract.c', 'walk_receive.c', 'walk_send.c')
wire_needs = [base]
wire = declare_dependency(
  link_with: static_library('wire', wire_sources, dependencies: wire_needs),
  dependencies: wire_needs,
)
wire_for_init = static_library('wire-for-init', wire_sources, kwargs: for_init)
