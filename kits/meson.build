# kitbox finds these beside itself in the build folder, and under share/ once installed.
foreach name : [
  'cagent.yaml',
  'claude.yaml',
  'codex.yaml',
  'copilot.yaml',
  'gemini.yaml',
  'gh.dockerfile',
  'gh.yaml',
  'kiro.yaml',
  'shell.yaml',
  'workloads.dockerfile',
]
  configure_file(input: name, output: name, copy: true)
endforeach
