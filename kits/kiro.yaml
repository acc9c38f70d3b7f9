# syntax=docker/sandbox-kit:3
schemaVersion: "3"
kind: workload
displayName: Kiro CLI
description: Amazon's coding agent
version: "${{ kit.args.version }}"
provides: [kiro]

dockerfile: workloads.dockerfile
args:
  version: {buildArg: VERSION, default: 2.34.0, pattern: '[0-9][0-9A-Za-z.-]*'}
  base: {buildArg: BASE_IMAGE, default: "docker.io/library/node:24-trixie-slim", description: A Debian or Ubuntu image}
  stage: {buildArg: STAGE, default: kiro, enum: [kiro]}
  region: {default: us-east-1, enum: [us-east-1, eu-central-1], description: Where your Kiro profile lives}

capabilities:
  - type: com.docker.sandbox/sbx@1
  - {type: com.docker.sandbox/dockerd@1, optional: true, description: Builds and runs containers}
  - {type: com.docker.sandbox/git-identity@1, optional: true}

  - type: com.docker.sandbox/network-policy@2
    config:
      runtime:
        allow:
          - "runtime.${{ kit.args.region }}.kiro.dev:443"
          - "management.${{ kit.args.region }}.kiro.dev:443"
          - "q.${{ kit.args.region }}.amazonaws.com:443"

  - type: com.docker.sandbox/credential@1
    description: A Kiro API key
    config:
      service: kiro
      phase: runtime
      apiKey:
        name: KIRO_API_KEY
        proxyManaged: true
        inject:
          - {domain: "runtime.${{ kit.args.region }}.kiro.dev", scheme: bearer}
          - {domain: "management.${{ kit.args.region }}.kiro.dev", scheme: bearer}
          - {domain: "q.${{ kit.args.region }}.amazonaws.com", scheme: bearer}

  - {type: com.docker.sandbox/volume@1, config: {path: /home/agent/.kiro}}
  - {type: com.docker.sandbox/volume@1, config: {path: /home/agent/.local/share/kiro-cli}}
  - {type: com.docker.sandbox/agent-skills@1, optional: true, config: {path: /home/agent/.kiro/skills}}
  - type: com.docker.sandbox/agent-context@1
    optional: true
    config: &profile {filename: AGENTS.md, directory: /home/agent/.kiro/steering}
  - {type: com.docker.sandbox/agent-context@2, optional: true, config: *profile}

  - type: com.docker.sandbox/agent-sessions@1
    config:
      prompt: [--no-interactive, "{{.Prompt}}"]
      resume: [--no-interactive, --resume-id, "{{.SessionID}}"]
      continue: [--no-interactive, --resume]
  - type: com.docker.sandbox/agent-interactive-sessions@1
    config:
      prompt: ["{{.Prompt}}"]
      resume: [--resume-id, "{{.SessionID}}"]
      continue: [--resume]
      sessionPicker: [--resume-picker]
