ssh_setup_sources = files('block.c', 'setup.c')
ssh_setup_needs = [sandbox]
ssh_setup = declare_dependency(
  link_with: static_library('ssh-setup', ssh_setup_sources, dependencies: ssh_setup_needs),
  dependencies: ssh_setup_needs,
)

ssh_server_sources = files(
  'helper/channel.c',
  'helper/command.c',
  'helper/connection.c',
  'helper/forward.c',
  'helper/login.c',
  'helper/main.c',
  'helper/session.c',
  'helper/sftp.c',
  'helper/transport.c',
)
ssh_server_needs = [sandbox, libraries['libssh']]
programs += {'kitbox-ssh': {
  'main': static_library('kitbox-ssh', ssh_server_sources, dependencies: ssh_server_needs),
  'needs': ssh_server_needs,
}}
