# syntax=docker/sandbox-kit:3
schemaVersion: "3"
kind: workload
displayName: Shell
description: Bash with Node.js, Python, git and Docker, for an agent of your own
version: 1.0.0
provides: [shell]

dockerfile: workloads.dockerfile
args:
  base: {buildArg: BASE_IMAGE, default: "docker.io/library/node:24-trixie-slim", description: A Debian or Ubuntu image}
  stage: {buildArg: STAGE, default: shell, enum: [shell]}

capabilities:
  - type: com.docker.sandbox/sbx@1
  - {type: com.docker.sandbox/dockerd@1, optional: true, description: Builds and runs containers}
  - {type: com.docker.sandbox/git-identity@1, optional: true}
  - type: com.docker.sandbox/agent-context@1
    optional: true
    config: &profile {filename: AGENTS.md}
  - {type: com.docker.sandbox/agent-context@2, optional: true, config: *profile}
