# What `kitbox` links: it lists checkpoints, and leaves all else to the helpers.
tree_records = declare_dependency(
  link_with: static_library('tree-records', 'records.c', dependencies: base),
  dependencies: base,
)

tree_sources = files(
  'cache.c',
  'capture.c',
  'changes.c',
  'expiry.c',
  'held.c',
  'helper/base.c',
  'helper/bases.c',
  'helper/committed.c',
  'helper/confine.c',
  'helper/left_out.c',
  'helper/list.c',
  'helper/session.c',
  'helper/take.c',
  'helper/trees.c',
  'helper/undo.c',
  'helper/undo_git.c',
  'helper/undo_left_out.c',
  'ignore.c',
  'layer.c',
  'listing.c',
  'merge.c',
  'node.c',
  'objects.c',
  'scan.c',
  'tracked.c',
  'work.c',
  'write.c',
)
tree_needs = [tree_records, git, linux, libraries['libcrypto'], libraries['libseccomp'], dependency('threads')]
tree = declare_dependency(
  link_with: static_library('tree', tree_sources, dependencies: tree_needs),
  dependencies: tree_needs,
)

# Apart, because every start takes a checkpoint, and libgit2 is slow to load.
tree_text_sources = files('helper/apply.c', 'helper/diff.c', 'helper/patch.c')
tree_text_needs = [tree, libraries['libgit2']]
tree_text = declare_dependency(
  link_with: static_library('tree-text', tree_text_sources, dependencies: tree_text_needs),
  dependencies: tree_text_needs,
)

programs += {
  'kitbox-checkpoint': {
    'main': static_library('kitbox-checkpoint', 'helper/checkpoint_main.c', dependencies: tree),
    'needs': [tree],
  },
  'kitbox-diff': {
    'main': static_library('kitbox-diff', 'helper/diff_main.c', dependencies: tree_text),
    'needs': [tree_text],
  },
}
