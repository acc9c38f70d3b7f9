credential_sources = files(
  'credential.c',
  'escape.c',
  'mask_secrets.c',
  'masker.c',
  'oauth.c',
  'oauth_message.c',
  'rule.c',
  'set.c',
)
credential_needs = [policy]
credential = declare_dependency(
  link_with: static_library('credential', credential_sources, dependencies: credential_needs),
  dependencies: credential_needs,
)
