planner_sources = files('build.c', 'folder.c', 'planner.c', 'recipe_approval.c', 'source.c')
planner_needs = [building, caps]
planner = declare_dependency(
  link_with: static_library('planner', planner_sources, dependencies: planner_needs),
  dependencies: planner_needs,
)
