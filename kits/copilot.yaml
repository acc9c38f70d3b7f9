# syntax=docker/sandbox-kit:3
schemaVersion: "3"
kind: workload
displayName: GitHub Copilot CLI
description: GitHub's coding agent
version: "${{ kit.args.version }}"
provides: [copilot]

dockerfile: workloads.dockerfile
args:
  version: {buildArg: VERSION, default: 1.0.102, pattern: '[0-9][0-9A-Za-z.-]*'}
  base: {buildArg: BASE_IMAGE, default: "docker.io/library/node:24-trixie-slim", description: A Debian or Ubuntu image}
  stage: {buildArg: STAGE, default: copilot, enum: [copilot]}
  package: {buildArg: PACKAGE, default: "@github/copilot", enum: ["@github/copilot"]}

capabilities:
  - type: com.docker.sandbox/sbx@1
  - {type: com.docker.sandbox/dockerd@1, optional: true, description: Builds and runs containers}
  - {type: com.docker.sandbox/git-identity@1, optional: true}

  - type: com.docker.sandbox/network-policy@2
    config:
      runtime:
        allow:
          - "api.githubcopilot.com:443"
          - "api.*.githubcopilot.com:443"
          - {hosts: ["api.github.com:443"], methods: [GET], paths: [/user, "/copilot_internal/**"]}

  - type: com.docker.sandbox/credential@1
    description: A fine-grained token with the Copilot Requests permission
    config:
      service: copilot
      phase: runtime
      apiKey:
        # No name: the recipe sets the variable.
        inject:
          - {domain: api.github.com, scheme: bearer}
          - {domain: api.githubcopilot.com, scheme: bearer}
          - {domain: "api.*.githubcopilot.com", scheme: bearer}

  - {type: com.docker.sandbox/volume@1, config: {path: /home/agent/.copilot}}
  - {type: com.docker.sandbox/agent-skills@1, optional: true, config: {path: /home/agent/.copilot/skills}}
  - type: com.docker.sandbox/agent-context@1
    optional: true
    config: &profile {filename: copilot-instructions.md, directory: /home/agent/.copilot}
  - {type: com.docker.sandbox/agent-context@2, optional: true, config: *profile}

  - type: com.docker.sandbox/agent-sessions@1
    config:
      prompt: ["--prompt={{.Prompt}}"]
      resume: ["--resume={{.SessionID}}"]
      continue: [--continue]
  - type: com.docker.sandbox/agent-interactive-sessions@1
    config:
      prompt: ["--interactive={{.Prompt}}"]
      resume: ["--resume={{.SessionID}}"]
      continue: [--continue]
      sessionPicker: [--resume]
