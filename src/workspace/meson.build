workspace_sources = files(
  'checkpoint_call.c',
  'checkpoint_store.c',
  'disarm.c',
  'exposure.c',
  'git.c',
  'git_guard.c',
  'git_place.c',
  'guards.c',
  'held_paths.c',
  'hide.c',
  'lapse.c',
  'login_guard.c',
  'pipes.c',
  'private_files.c',
  'repository.c',
  'repository_search.c',
  'rules.c',
  'share_covers.c',
  'shared_sockets.c',
  'shares.c',
  'watch.c',
  'workspace.c',
)
workspace_needs = [control, git, image, isolate, tree_records]
workspace = declare_dependency(
  link_with: static_library('workspace', workspace_sources, dependencies: workspace_needs),
  dependencies: workspace_needs,
)
