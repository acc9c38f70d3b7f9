trust_sources = files('environment.c', 'formats.c', 'hash.c', 'nss.c', 'variables.c')
trust_needs = [base, libraries['sqlite3']]
trust = declare_dependency(
  link_with: static_library('trust', trust_sources, dependencies: trust_needs),
  dependencies: trust_needs,
)
trust_for_init = static_library('trust-for-init', 'formats.c', 'hash.c', 'variables.c', kwargs: for_init)
