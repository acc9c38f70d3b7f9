wire_sources = files(
  'datagrams.c',
  'init.c',
  'mux.c',
  'pump.c',
  'service.c',
  'walk_extract.c',
  'walk_receive.c',
  'walk_send.c',
)
wire_needs = [base]
wire = declare_dependency(
  link_with: static_library('wire', wire_sources, dependencies: wire_needs),
  dependencies: wire_needs,
)
wire_for_init = static_library('wire-for-init', wire_sources, kwargs: for_init)

# What the helper of a service links.
service_helper_sources = files('service_helper.c', 'service_relay.c', 'service_requests.c')
service_helper_needs = [wire, linux_confine]
service_helper = declare_dependency(
  link_with: static_library('service-helper', service_helper_sources, dependencies: service_helper_needs),
  dependencies: service_helper_needs,
)
