# What the CLI links. It needs only base.
image_sources = files(
  'collisions.c',
  'image.c',
  'inventory.c',
  'layout.c',
  'manifest.c',
  'protocol.c',
  'read_file.c',
  'reference.c',
  'stack.c',
  'store.c',
  'tree.c',
  'view.c',
  'writer.c',
)
image = declare_dependency(link_with: static_library('image', image_sources, dependencies: base), dependencies: base)
