policy_sources = files(
  'address.c',
  'compile.c',
  'dns_prefix.c',
  'host.c',
  'index.c',
  'inject.c',
  'override.c',
  'path.c',
  'policy.c',
  'remedy.c',
  'request_rule.c',
)
policy = declare_dependency(
  link_with: static_library('policy', policy_sources, dependencies: base),
  dependencies: base,
)
