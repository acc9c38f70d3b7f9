linux_sources = files(
  'attach.c',
  'disk_reserve.c',
  'graft.c',
  'kernelfs.c',
  'modules.c',
  'mounts.c',
  'rights.c',
  'systemd.c',
  'tree_copy.c',
)
linux_needs = [base, kit]
linux = declare_dependency(
  link_with: static_library('linux', linux_sources, dependencies: linux_needs),
  dependencies: linux_needs,
)

# Apart, so that only the programs that confine themselves load libseccomp.
linux_confine_needs = [linux, libraries['libseccomp']]
linux_confine = declare_dependency(
  link_with: static_library('linux-confine', 'confine.c', dependencies: linux_confine_needs),
  dependencies: linux_confine_needs,
)

linux_init_sources = files('attach.c', 'graft.c', 'kernelfs.c', 'modules.c', 'mounts.c', 'rights.c')
linux_for_init = static_library('linux-for-init', linux_init_sources, kwargs: for_init)
