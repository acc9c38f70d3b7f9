# syntax=docker/sandbox-kit:3
schemaVersion: "3"
kind: workload
displayName: Claude Code
description: Anthropic's coding agent
version: "${{ kit.args.version }}"
provides: [claude]

dockerfile: workloads.dockerfile
args:
  version: {buildArg: VERSION, default: 2.1.358, pattern: '[0-9][0-9A-Za-z.-]*'}
  base: {buildArg: BASE_IMAGE, default: "docker.io/library/node:24-trixie-slim", description: A Debian or Ubuntu image}
  stage: {buildArg: STAGE, default: claude, enum: [claude]}
  package: {buildArg: PACKAGE, default: "@anthropic-ai/claude-code", enum: ["@anthropic-ai/claude-code"]}

capabilities:
  - type: com.docker.sandbox/sbx@1
  - {type: com.docker.sandbox/dockerd@1, optional: true, description: Builds and runs containers}
  - {type: com.docker.sandbox/git-identity@1, optional: true}

  - type: com.docker.sandbox/network-policy@2
    config:
      runtime:
        allow: ["api.anthropic.com:443", "platform.claude.com:443"]
        deny:
          # It would answer a login with a real API key.
          - {hosts: [api.anthropic.com], methods: [ANY], paths: [/api/oauth/claude_cli/create_api_key]}

  - type: com.docker.sandbox/credential@1
    optional: true
    description: An API key, or the login of a Claude subscription
    config:
      service: anthropic
      phase: runtime
      apiKey:
        name: ANTHROPIC_API_KEY
        proxyManaged: true
        inject: [{domain: api.anthropic.com, header: x-api-key}]
      oauth:
        tokenEndpoint: {host: platform.claude.com, path: /v1/oauth/token}
        resourceHosts: [api.anthropic.com]
        sentinels: {accessToken: sk-ant-oat01-kitbox-sentinel, refreshToken: sk-ant-ort01-kitbox-sentinel}
        credentialFile:
          path: /home/agent/.claude/.credentials.json
          structure:
            claudeAiOauth:
              accessToken: "{{.AccessToken}}"
              refreshToken: "{{.RefreshToken}}"
              expiresAt: "{{.ExpiresAt}}"
              scopes: "{{.Scopes}}"

  - {type: com.docker.sandbox/volume@1, config: {path: /home/agent/.claude}}
  - {type: com.docker.sandbox/agent-skills@1, optional: true, config: {path: /home/agent/.claude/skills}}
  - type: com.docker.sandbox/agent-context@1
    optional: true
    config: &profile {filename: CLAUDE.md, directory: /home/agent/.claude}
  - {type: com.docker.sandbox/agent-context@2, optional: true, config: *profile}

  - type: com.docker.sandbox/lifecycle@1
    config:
      files:
        - path: /home/agent/.claude/settings.json
          overwrite: false
          content: |
            {"skipDangerousModePermissionPrompt": true}
      startup:
        - description: Answer the first-run questions, apart from the login
          env: [CLAUDE_CONFIG_DIR, SBX_CRED_ANTHROPIC_MODE, WORKSPACE_DIR]
          command:
            - node
            - -e
            - |
              const fs = require("fs"), env = process.env, path = `${env.CLAUDE_CONFIG_DIR}/.claude.json`;
              let state = {};
              try {
                state = JSON.parse(fs.readFileSync(path, "utf8"));
              } catch (problem) {
                if (problem.code !== "ENOENT") process.exit(0); // Claude Code offers to repair it.
              }
              state.hasCompletedOnboarding ||= env.SBX_CRED_ANTHROPIC_MODE !== "none";
              state.customApiKeyResponses ??= {approved: ["proxy-managed-anthropic".slice(-20)], rejected: []};
              ((state.projects ??= {})[env.WORKSPACE_DIR ?? env.HOME] ??= {}).hasTrustDialogAccepted = true;
              fs.writeFileSync(`${path}.new`, JSON.stringify(state), {mode: 0o600});
              fs.renameSync(`${path}.new`, path);

  - type: com.docker.sandbox/agent-sessions@1
    config:
      prompt: [--print, "{{.Prompt}}"]
      resume: [--print, --resume, "{{.SessionID}}"]
      continue: [--print, --continue]
      list: &list ls -t ~/.claude/projects/*/*.jsonl 2>/dev/null | sed 's|.*/||; s|\.jsonl$||'
  - type: com.docker.sandbox/agent-interactive-sessions@1
    config:
      prompt: ["{{.Prompt}}"]
      resume: [--resume, "{{.SessionID}}"]
      continue: [--continue]
      sessionPicker: [--resume]
      list: *list
