# What the CLI links. It needs only base.
image_sources = files(
  'closure.c',
  'collisions.c',
  'image.c',
  'inventory.c',
  'layout.c',
  'login_files.c',
  'manifest.c',
  'protocol.c',
  'prune.c',
  'read_file.c',
  'reference.c',
  'stack.c',
  'store.c',
  'template.c',
  'tree.c',
  'view.c',
  'writer.c',
)
image = declare_dependency(link_with: static_library('image', image_sources, dependencies: base), dependencies: base)

# What only kitbox-image links.
image_helper_sources = files(
  'helper/apply.c',
  'helper/blob.c',
  'helper/capture.c',
  'helper/challenge.c',
  'helper/confine.c',
  'helper/decoder.c',
  'helper/encoder.c',
  'helper/export.c',
  'helper/hasher.c',
  'helper/http.c',
  'helper/layer.c',
  'helper/load.c',
  'helper/login.c',
  'helper/pack.c',
  'helper/progress.c',
  'helper/push.c',
  'helper/registry.c',
  'helper/resolve.c',
  'helper/split.c',
  'helper/stage.c',
  'helper/tar.c',
  'helper/unpack.c',
  'helper/unpacker.c',
)
image_helper_needs = [image, wire, dependency('threads')]
foreach name : ['libarchive', 'libcrypto', 'libcurl', 'libisal', 'libseccomp', 'libzstd']
  image_helper_needs += libraries[name]
endforeach
image_helper = declare_dependency(
  link_with: static_library('image_helper', image_helper_sources, dependencies: image_helper_needs),
  dependencies: image_helper_needs,
)
programs += {'kitbox-image': {
  'main': static_library('kitbox-image', 'helper/main.c', dependencies: [image_helper]),
  'needs': [image_helper],
}}
