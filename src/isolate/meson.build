# It prints the filter for its own architecture, so a cross build runs it through the cross file's exe_wrapper.
filter_compiler = executable(
  'filter-compiler',
  'ns/filter_compiler.c',
  include_directories: src,
  dependencies: libraries['libseccomp'],
)
filter = custom_target('filter', output: 'filter.c', command: filter_compiler, capture: true)

isolate_sources = files(
  'backends.c',
  'cgroup.c',
  'covers.c',
  'handover.c',
  'isolate.c',
  'kind.c',
  'live_layer.c',
  'memory_files.c',
  'ns/allocate.c',
  'ns/broker.c',
  'ns/caller.c',
  'ns/confine.c',
  'ns/firewall.c',
  'ns/guard.c',
  'ns/hostroot.c',
  'ns/netlink.c',
  'ns/network.c',
  'ns/ns.c',
  'ns/overlay.c',
  'ns/rootfs.c',
  'ns/socket_scope.c',
  'ns/sources.c',
  'owners.c',
  'rename/calls.c',
  'rename/for_ns.c',
  'rename/for_vm.c',
  'rename/rebuild.c',
  'stack.c',
  'view.c',
  'vm/disk.c',
  'vm/disk_check.c',
  'vm/exports.c',
  'vm/fsck.c',
  'vm/host.c',
  'vm/initramfs.c',
  'vm/jail.c',
  'vm/kernel.c',
  'vm/kernel_fetch.c',
  'vm/launcher.c',
  'vm/qemu.c',
  'vm/unpack.c',
  'vm/vm.c',
)
isolate_needs = [guard, linux, wire, libraries['libmnl'], libraries['libnftnl'], libraries['libuv']]
isolate = declare_dependency(
  link_with: static_library('isolate', isolate_sources, filter, dependencies: isolate_needs),
  dependencies: isolate_needs,
)

broker_sources = files('ns/broker_datagram.c', 'ns/broker_main.c', 'ns/broker_owned.c', 'ns/broker_worker.c')
programs += {'kitbox-broker': {
  'main': static_library('kitbox-broker', broker_sources, dependencies: [isolate]),
  'needs': [isolate],
}}
