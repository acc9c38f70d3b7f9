cli_sources = files(
  'command.c',
  'help.c',
  'kit_pull.c',
  'secret.c',
  'lesson.c',
  'network.c',
  'network_check.c',
  'network_learn.c',
  'network_log.c',
  'network_proxy.c',
  'network_summary.c',
  'table.c',
  'version.c',
)
cli = declare_dependency(
  link_with: static_library('cli', cli_sources, dependencies: sandbox),
  dependencies: sandbox,
)
