base_needs = [dependency('jansson'), dependency('libmd')]
base_library = static_library(
  'base',
  'alloc.c',
  'base64.c',
  'buf.c',
  'digest.c',
  'dirs.c',
  'error.c',
  'fs.c',
  'idmap.c',
  'json.c',
  'message.c',
  'process.c',
  'slice.c',
  'strv.c',
  'text.c',
  include_directories: src,
  dependencies: base_needs,
)
base = declare_dependency(link_with: base_library, include_directories: src, dependencies: base_needs)
