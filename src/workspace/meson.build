workspace_sources = files(
  'checkpoint_call.c',
  'checkpoint_store.c',
  'exposure.c',
  'git.c',
  'git_place.c',
  'hide.c',
  'login_guard.c',
  'pipes.c',
  'private_files.c',
  'shared_sockets.c',
  'shares.c',
  'survey.c',
  'watch.c',
  'workspace.c',
)
workspace_needs = [control, image, isolate, tree_records]
workspace = declare_dependency(
  link_with: static_library('workspace', workspace_sources, dependencies: workspace_needs),
  dependencies: workspace_needs,
)
