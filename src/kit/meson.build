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
  'types/host_port.c',
  'types/lifecycle.c',
  'types/network_policy.c',
  'types/port.c',
  'types/presence.c',
  'types/resources.c',
  'types/ssh_agent.c',
  'types/usb_device.c',
  'types/volume.c',
)

# RE2's compiler flags are for C++, such as -std=c++11 on Ubuntu 22.04, so only one file gets them.
re2 = declare_dependency(
  link_with: static_library('pattern-re2', 'pattern_re2.cc', include_directories: src, dependencies: libraries['re2']),
  dependencies: libraries['re2'].partial_dependency(link_args: true, links: true),
)
kit_needs = [base, policy, libraries['yaml-0.1'], re2]
kit = declare_dependency(
  link_with: static_library('kit', kit_sources, dependencies: kit_needs),
  dependencies: kit_needs,
)
