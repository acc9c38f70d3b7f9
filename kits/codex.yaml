# syntax=docker/sandbox-kit:3
schemaVersion: "3"
kind: workload
displayName: Codex
description: OpenAI's coding agent
version: "${{ kit.args.version }}"
provides: [codex]

dockerfile: workloads.dockerfile
args:
  version: {buildArg: VERSION, default: 0.177.3, pattern: '[0-9][0-9A-Za-z.-]*'}
  base: {buildArg: BASE_IMAGE, default: "docker.io/library/node:24-trixie-slim", description: A Debian or Ubuntu image}
  stage: {buildArg: STAGE, default: codex, enum: [codex]}
  package: {buildArg: PACKAGE, default: "@openai/codex", enum: ["@openai/codex"]}

capabilities:
  - type: com.docker.sandbox/sbx@1
  - {type: com.docker.sandbox/dockerd@1, optional: true, description: Builds and runs containers}
  - {type: com.docker.sandbox/git-identity@1, optional: true}

  - type: com.docker.sandbox/network-policy@2
    config:
      runtime:
        allow: ["api.openai.com:443", "auth.openai.com:443", "chatgpt.com:443"]

  - type: com.docker.sandbox/credential@1
    optional: true
    description: An API key, or the login of a ChatGPT plan
    config:
      service: openai
      phase: runtime
      apiKey:
        name: OPENAI_API_KEY
        proxyManaged: true
        inject: [{domain: api.openai.com, scheme: bearer}]
      oauth:
        tokenEndpoint: {host: auth.openai.com, path: /oauth/token}
        resourceHosts: [chatgpt.com]
        sentinels: {accessToken: kitbox-openai-access-sentinel, refreshToken: kitbox-openai-refresh-sentinel}

  - {type: com.docker.sandbox/volume@1, config: {path: /home/agent/.codex}}
  - {type: com.docker.sandbox/agent-skills@1, optional: true, config: {path: /home/agent/.agents/skills}}
  - type: com.docker.sandbox/agent-context@1
    optional: true
    config: &profile {filename: AGENTS.md, directory: /home/agent/.codex}
  - {type: com.docker.sandbox/agent-context@2, optional: true, config: *profile}

  - type: com.docker.sandbox/lifecycle@1
    config:
      files:
        - path: /home/agent/.codex/config.toml
          overwrite: false
          content: |
            approval_policy = "never"
            sandbox_mode = "danger-full-access"
            check_for_update_on_startup = false
            analytics.enabled = false
            features.plugins = false # their catalogue is on GitHub
      startup:
        - description: Give Codex the key's sentinel, which it does not take from the environment
          env: [OPENAI_API_KEY, SBX_CRED_OPENAI_MODE]
          command: '[ "$SBX_CRED_OPENAI_MODE" != apikey ] || printenv OPENAI_API_KEY | codex login --with-api-key'

  - type: com.docker.sandbox/agent-sessions@1
    config:
      prompt: [exec, --skip-git-repo-check, "{{.Prompt}}"]
      resume: [exec, --skip-git-repo-check, resume, "{{.SessionID}}"]
      continue: [exec, --skip-git-repo-check, resume, --last]
      list: &list ls -t ~/.codex/sessions/*/*/*/*.jsonl 2>/dev/null | sed -E 's/.*(.{36})\.jsonl$/\1/'
  - type: com.docker.sandbox/agent-interactive-sessions@1
    config:
      prompt: ["{{.Prompt}}"]
      resume: [resume, "{{.SessionID}}"]
      continue: [resume, --last]
      sessionPicker: [resume]
      list: *list
