# syntax=docker/sandbox-kit:3
schemaVersion: "3"
kind: workload
displayName: Gemini CLI
description: Google's coding agent
version: "${{ kit.args.version }}"
provides: [gemini]

dockerfile: workloads.dockerfile
args:
  version: {buildArg: VERSION, default: 0.72.0, pattern: '[0-9][0-9A-Za-z.-]*'}
  base: {buildArg: BASE_IMAGE, default: "docker.io/library/node:24-trixie-slim", description: A Debian or Ubuntu image}
  stage: {buildArg: STAGE, default: gemini, enum: [gemini]}
  package: {buildArg: PACKAGE, default: "@google/gemini-cli", enum: ["@google/gemini-cli"]}

capabilities:
  - type: com.docker.sandbox/sbx@1
  - {type: com.docker.sandbox/dockerd@1, optional: true, description: Builds and runs containers}
  - {type: com.docker.sandbox/git-identity@1, optional: true}

  - type: com.docker.sandbox/network-policy@2
    config:
      runtime:
        allow: ["generativelanguage.googleapis.com:443"]

  - type: com.docker.sandbox/credential@1
    description: A Gemini API key
    config:
      service: google
      phase: runtime
      apiKey:
        name: GEMINI_API_KEY
        proxyManaged: true
        inject: [{domain: generativelanguage.googleapis.com, header: x-goog-api-key}]

  - {type: com.docker.sandbox/volume@1, config: {path: /home/agent/.gemini}}
  - {type: com.docker.sandbox/agent-skills@1, optional: true, config: {path: /home/agent/.gemini/skills}}
  - type: com.docker.sandbox/agent-context@1
    optional: true
    config: &profile {filename: GEMINI.md, directory: /home/agent/.gemini}
  - {type: com.docker.sandbox/agent-context@2, optional: true, config: *profile}

  - type: com.docker.sandbox/lifecycle@1
    config:
      files:
        - path: /home/agent/.gemini/settings.json
          overwrite: false
          content: |
            {
              "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
              "privacy": {"usageStatisticsEnabled": false},
              "security": {"auth": {"selectedType": "gemini-api-key"}}
            }

  - type: com.docker.sandbox/agent-sessions@1
    config:
      prompt: ["--prompt={{.Prompt}}"]
      resume: ["--resume={{.SessionID}}"]
      continue: [--resume=latest]
      list: &list gemini --list-sessions 2>&1 | sed -En 's/.*\[([0-9a-f-]{36})\]$/\1/p' | tac
  - type: com.docker.sandbox/agent-interactive-sessions@1
    config:
      prompt: ["--prompt-interactive={{.Prompt}}"]
      resume: ["--resume={{.SessionID}}"]
      continue: [--resume=latest]
      list: *list
