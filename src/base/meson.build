# What init, inside the sandbox, shares with the host's programs.
base_shared_sources = files(
  'account.c',
  'alloc.c',
  'base64.c',
  'buf.c',
  'error.c',
  'fs.c',
  'json.c',
  'message.c',
  'slice.c',
  'strv.c',
  'text.c',
  'ui.c',
)
base_for_init = static_library('base-for-init', base_shared_sources, kwargs: for_init)

base_sources = base_shared_sources + files(
  'ca_bundle.c',
  'digest.c',
  'dirs.c',
  'distro.c',
  'duration.c',
  'env.c',
  'idmap.c',
  'log_rate.c',
  'process.c',
  'programs.c',
  'secrecy.c',
  'spelling.c',
  'terminal_changes.c',
  'terminal_state.c',
  'warnings.c',
)
base_needs = [libraries['jansson'], libraries['libmd'], sanitizer_hook]
base = declare_dependency(
  link_with: static_library('base', base_sources, include_directories: src, dependencies: base_needs),
  include_directories: src,
  dependencies: base_needs,
)
