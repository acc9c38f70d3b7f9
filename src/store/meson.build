store_sources = files(
  'approvals.c',
  'blocked_queue.c',
  'builtin.c',
  'ca.c',
  'codec.c',
  'disk_stops.c',
  'exposed.c',
  'names.c',
  'hook_logs.c',
  'job_output.c',
  'jobs.c',
  'network_log.c',
  'network_log_reader.c',
  'paths.c',
  'recipes.c',
  'record.c',
  'settings.c',
  'state.c',
  'volumes.c',
)
store_needs = [compose, isolate, wire, libraries['sqlite3']]
store = declare_dependency(
  link_with: static_library('store', store_sources, dependencies: store_needs),
  dependencies: store_needs,
)
