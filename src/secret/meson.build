secret_sources = files('announce.c', 'binding.c', 'keyring.c', 'logins.c', 'secrets.c')
secret_needs = [control, credential]
secret = declare_dependency(
  link_with: static_library('secret', secret_sources, dependencies: secret_needs),
  dependencies: secret_needs,
)

programs += {'kitbox-secret': {
  'main': static_library('kitbox-secret', 'helper/main.c', 'helper/refresh.c', dependencies: [secret, libraries['libcurl']]),
  'needs': [secret, libraries['libcurl']],
}}
programs += {'kitbox-keyring': {
  'main': static_library('kitbox-keyring', 'helper/keyring_main.c', dependencies: [base, libraries['libsecret-1']]),
  'needs': [base, libraries['libsecret-1']],
}}
