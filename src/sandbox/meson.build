sandbox_sources = files(
  'binding.c',
  'boundary.c',
  'boundary_link.c',
  'network_log.c',
  'network_log_reader.c',
  'control.c',
  'credential_file.c',
  'credentials.c',
  'credentials_live.c',
  'keyring.c',
  'record.c',
  'secrets.c',
  'state.c',
  'support.c',
  'trust.c',
)
sandbox_needs = [base, policy, credential, compose, image, isolate, dependency('libuv'), dependency('sqlite3')]
sandbox = declare_dependency(
  link_with: static_library('sandbox', sandbox_sources, dependencies: sandbox_needs),
  dependencies: sandbox_needs,
)
