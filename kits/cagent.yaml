# syntax=docker/sandbox-kit:3
schemaVersion: "3"
kind: workload
displayName: Docker Agent
description: Docker's agent runtime, formerly cagent
version: "${{ kit.args.version }}"
provides: [cagent]

dockerfile: workloads.dockerfile
args:
  version: {buildArg: VERSION, default: 1.123.0, pattern: '[0-9][0-9A-Za-z.-]*'}
  base: {buildArg: BASE_IMAGE, default: "docker.io/library/node:24-trixie-slim", description: A Debian or Ubuntu image}
  stage: {buildArg: STAGE, default: cagent, enum: [cagent]}

capabilities:
  - type: com.docker.sandbox/sbx@1
  - {type: com.docker.sandbox/dockerd@1, optional: true, description: Builds and runs containers}
  - {type: com.docker.sandbox/git-identity@1, optional: true}

  - type: com.docker.sandbox/network-policy@2
    description: The catalogue of models
    config:
      runtime:
        allow: [{hosts: ["models.dev:443"], methods: [GET]}]

  # A provider's host opens only where its key is stored.
  - group:
      name: Anthropic
      optional: true
      capabilities:
        - {type: com.docker.sandbox/network-policy@2, config: {runtime: {allow: ["api.anthropic.com:443"]}}}
        - type: com.docker.sandbox/credential@1
          config:
            service: anthropic
            phase: runtime
            apiKey:
              name: ANTHROPIC_API_KEY
              proxyManaged: true
              inject: [{domain: api.anthropic.com, header: x-api-key}]
  - group:
      name: OpenAI
      optional: true
      capabilities:
        - {type: com.docker.sandbox/network-policy@2, config: {runtime: {allow: ["api.openai.com:443"]}}}
        - type: com.docker.sandbox/credential@1
          config:
            service: openai
            phase: runtime
            apiKey:
              name: OPENAI_API_KEY
              proxyManaged: true
              inject: [{domain: api.openai.com, scheme: bearer}]
  - group:
      name: Google
      optional: true
      capabilities:
        - type: com.docker.sandbox/network-policy@2
          config: {runtime: {allow: ["generativelanguage.googleapis.com:443"]}}
        - type: com.docker.sandbox/credential@1
          config:
            service: google
            phase: runtime
            apiKey:
              name: GOOGLE_API_KEY
              proxyManaged: true
              inject: [{domain: generativelanguage.googleapis.com, header: x-goog-api-key}]

  - {type: com.docker.sandbox/volume@1, config: {path: /home/agent/.cagent}}
  - type: com.docker.sandbox/agent-context@1
    optional: true
    config: &profile {filename: AGENTS.md}
  - {type: com.docker.sandbox/agent-context@2, optional: true, config: *profile}

  - type: com.docker.sandbox/agent-sessions@1
    config:
      prompt: [--exec, default, "{{.Prompt}}"]
      resume: [--exec, "--session={{.SessionID}}"]
      continue: [--exec, --session=-1]
  - type: com.docker.sandbox/agent-interactive-sessions@1
    config:
      prompt: [default, "{{.Prompt}}"]
      resume: ["--session={{.SessionID}}"]
      continue: [--session=-1]
