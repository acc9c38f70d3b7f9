supervisor_sources = files(
  'boot.c',
  'boot_process.c',
  'checkpoints.c',
  'credentials.c',
  'guard_watch.c',
  'handover_walk.c',
  'hooks.c',
  'monitor.c',
  'proxy_client.c',
  'proxy_files.c',
  'proxy_inside.c',
  'proxy_link.c',
  'publish.c',
  'publish_tcp.c',
  'publish_udp.c',
  'recorder.c',
  'requests.c',
  'service_endpoint.c',
  'service_line.c',
  'service_process.c',
  'service_question.c',
  'service_rights.c',
  'service_watch.c',
  'services.c',
  'socket_datagrams.c',
  'socket_relay.c',
  'spec.c',
)
supervisor_needs = [sandbox]
supervisor = declare_dependency(
  link_with: static_library('supervisor', supervisor_sources, dependencies: supervisor_needs),
  dependencies: supervisor_needs,
)
programs += {'kitbox-supervisor': {
  'main': static_library('kitbox-supervisor', 'main.c', dependencies: [supervisor]),
  'needs': [supervisor],
}}
