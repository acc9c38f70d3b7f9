sandbox_sources = files(
  'boundary.c',
  'boundary_link.c',
  'network_log.c',
  'network_log_reader.c',
  'control.c',
  'record.c',
  'state.c',
  'support.c',
)
sandbox_needs = [base, policy, compose, image, isolate, dependency('libuv'), dependency('sqlite3')]
sandbox = declare_dependency(
  link_with: static_library('sandbox', sandbox_sources, dependencies: sandbox_needs),
  dependencies: sandbox_needs,
)
