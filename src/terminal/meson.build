terminal_sources = files('detach_keys.c', 'filter.c', 'questions.c', 'reach.c', 'sequence.c')
terminal_needs = [base]
terminal = declare_dependency(
  link_with: static_library('terminal', terminal_sources, dependencies: terminal_needs),
  dependencies: terminal_needs,
)

# Apart, so that only the program that keeps a job's screen loads libvterm.
terminal_screen_sources = files(
  'screen/answers.c',
  'screen/controls.c',
  'screen/editor.c',
  'screen/history.c',
  'screen/modes.c',
  'screen/paint.c',
  'screen/resize.c',
  'screen/resume.c',
  'screen/row.c',
  'screen/screen.c',
  'screen/style.c',
  'screen/text.c',
)
terminal_screen_needs = [terminal, libraries['vterm']]
terminal_screen = declare_dependency(
  link_with: static_library('terminal-screen', terminal_screen_sources, dependencies: terminal_screen_needs),
  dependencies: terminal_screen_needs,
)
