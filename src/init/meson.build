init_sources = files(
  'accept.c',
  'allow_list.c',
  'copy.c',
  'descendants.c',
  'edit.c',
  'engine.c',
  'engine_runc.c',
  'engine_trust.c',
  'exec.c',
  'files.c',
  'forward.c',
  'guest.c',
  'guest_cache.c',
  'guest_network.c',
  'guest_root.c',
  'guest_usb.c',
  'keeper.c',
  'listeners.c',
  'main.c',
  'preferences.c',
  'qemu_events.c',
  'relay.c',
  'setup.c',
  'sftp/serve.c',
  'shared_socket.c',
  'trust.c',
  'trust_browsers.c',
  'trust_command.c',
  'trust_files.c',
  'trust_removal.c',
  'trust_settings.c',
  'user.c',
  'watch_caller.c',
  'watch_guest.c',
  'watch_host.c',
  'watch_replay.c',
  'watch_shadow.c',
  'watch_users.c',
)
# It links nothing but the C library, the only one of which every distribution has an archive.
init_json_sources = files('json/dump.c', 'json/load.c', 'json/object.c', 'json/pack.c', 'json/value.c')
init_sftp_sources = files(
  'sftp/attributes.c',
  'sftp/handles.c',
  'sftp/listing.c',
  'sftp/packet.c',
  'sftp/paths.c',
  'sftp/server.c',
)
init_code = static_library('init', init_sources, init_json_sources, init_sftp_sources, kwargs: for_init)
init_needs = [base_for_init, linux_for_init, trust_for_init, wire_for_init]

# For tests: the parts that run on the host, and the JSON library under names that let one program hold jansson too.
init_host_parts = declare_dependency(
  link_with: static_library(
    'init-host-parts',
    files('allow_list.c', 'qemu_events.c', 'watch_host.c'),
    init_sftp_sources,
    dependencies: wire,
    build_by_default: false,
  ),
  dependencies: wire,
)
init_json_renaming = '-include' + meson.current_source_dir() / 'json/other_names.h'
init_json_renamed = static_library(
  'init-json',
  init_json_sources,
  c_args: init_json_renaming,
  dependencies: base,
  build_by_default: false,
)
