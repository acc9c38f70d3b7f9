kit_sources = files(
  'args.c',
  'capability.c',
  'check.c',
  'descriptor.c',
  'document.c',
  'expand.c',
  'formats.c',
  'grammar.c',
  'names.c',
  'pattern.c',
  'report.c',
  'requests.c',
  'shape.c',
  'types/acp.c',
  'types/agent_context.c',
  'types/agent_sessions.c',
  'types/agent_skill.c',
  'types/agent_skills.c',
  'types/credential.c',
  'types/dockerd.c',
  'types/host_mount.c',
  'types/lifecycle.c',
  'types/network_policy.c',
  'types/port.c',
  'types/presence.c',
  'types/resources.c',
  'types/ssh_agent.c',
  'types/usb_device.c',
  'types/volume.c',
)
kit_needs = [base, policy, dependency('yaml-0.1')]
kit = declare_dependency(
  link_with: static_library('kit', kit_sources, dependencies: kit_needs),
  dependencies: kit_needs,
)

add_languages('cpp', native: false)
re2_module = declare_dependency(sources: files('re2_module.cc'), dependencies: dependency('re2'))
