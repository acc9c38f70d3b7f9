caps_sources = files(
  'agent_context.c',
  'credential/credential.c',
  'credential/file.c',
  'dockerd.c',
  'git_identity.c',
  'git_identity_options.c',
  'host_port/host_port.c',
  'kit_registry/kit_registry.c',
  'launch.c',
  'lifecycle.c',
  'option.c',
  'ports.c',
  'ports_options.c',
  'resources.c',
  'service.c',
  'resources_options.c',
  'sessions/locks.c',
  'sessions/verbs.c',
  'setup.c',
  'simple.c',
  'skills.c',
  'skills_options.c',
  'ssh_agent/fingerprint.c',
  'ssh_agent/options.c',
  'ssh_agent/request.c',
  'ssh_agent/ssh_agent.c',
  'storage.c',
  'table.c',
  'usb.c',
)
caps_needs = [secret, trust, workspace]
caps = declare_dependency(
  link_with: static_library('caps', caps_sources, dependencies: caps_needs),
  dependencies: caps_needs,
)

# The helpers that serve a type on the host.
registry_helper_sources = files(
  'kit_registry/helper/api.c',
  'kit_registry/helper/client.c',
  'kit_registry/helper/manifests.c',
)
registry_helper_needs = [http, image_helper, linux, service_helper]
registry_helper = declare_dependency(
  link_with: static_library('registry-helper', registry_helper_sources, dependencies: registry_helper_needs),
  dependencies: registry_helper_needs,
)
programs += {'kitbox-registry': {
  'main': static_library('kitbox-registry', 'kit_registry/helper/main.c', dependencies: [registry_helper]),
  'needs': [registry_helper],
}}

ssh_helper_sources = files(
  'ssh_agent/helper/backing.c',
  'ssh_agent/helper/filter.c',
  'ssh_agent/helper/framing.c',
  'ssh_agent/helper/host_lines.c',
  'ssh_agent/helper/journal.c',
  'ssh_agent/helper/known_hosts.c',
  'ssh_agent/helper/verify.c',
)
ssh_helper_needs = [caps, service_helper, libraries['libcrypto']]
ssh_helper = declare_dependency(
  link_with: static_library('ssh-helper', ssh_helper_sources, dependencies: ssh_helper_needs),
  dependencies: ssh_helper_needs,
)
programs += {'kitbox-ssh-agent': {
  'main': static_library('kitbox-ssh-agent', 'ssh_agent/helper/main.c', dependencies: [ssh_helper]),
  'needs': [ssh_helper],
}}

programs += {'kitbox-host-port': {
  'main': static_library('kitbox-host-port', 'host_port/helper/main.c', dependencies: [service_helper]),
  'needs': [service_helper],
}}
