cli_sources = files(
  'command.c',
  'help.c',
  'secret.c',
  'table.c',
  'version.c',
)
cli = declare_dependency(
  link_with: static_library('cli', cli_sources, dependencies: sandbox),
  dependencies: sandbox,
)
