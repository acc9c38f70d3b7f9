sandbox_sources = files(
  'approvals.c',
  'binding.c',
  'boot.c',
  'boundary.c',
  'boundary_link.c',
  'control.c',
  'credential_file.c',
  'credentials.c',
  'credentials_live.c',
  'keyring.c',
  'launch.c',
  'layout.c',
  'manage.c',
  'network_log.c',
  'network_log_reader.c',
  'planner.c',
  'planner_folder.c',
  'planner_source.c',
  'record.c',
  'secrets.c',
  'session.c',
  'snapshot.c',
  'state.c',
  'support.c',
  'trust.c',
  'workspace.c',
)
supervisor_sources = files('supervisor/main.c', 'supervisor/requests.c')
sqlite = dependency('sqlite3', static: true)
sandbox_needs = [base, policy, credential, compose, image, isolate, dependency('libuv'), sqlite]
sandbox = declare_dependency(
  link_with: static_library('sandbox', sandbox_sources, dependencies: sandbox_needs),
  dependencies: sandbox_needs,
)
