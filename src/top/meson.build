top_sources = files(
  'board.c',
  'cells.c',
  'changes.c',
  'decisions.c',
  'dialog.c',
  'draw.c',
  'feeds.c',
  'input.c',
  'keys.c',
  'pen.c',
  'queries.c',
  'rows.c',
  'task.c',
  'terminal.c',
  'usage.c',
)
top_needs = [sandbox, libraries['ncursesw']]
top = declare_dependency(
  link_with: static_library('top', top_sources, dependencies: top_needs),
  dependencies: top_needs,
)
programs += {'kitbox-top': {
  'main': static_library('kitbox-top', 'main.c', dependencies: [top]),
  'needs': [top],
}}
