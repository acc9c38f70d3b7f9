# syntax=docker/sandbox-kit:3
schemaVersion: "3"
kind: workload
version: "1.0.0"
displayName: Hello
description: The smallest workload, with its recipe in a companion Dockerfile
provides: [hello]

args:
  base:
    default: docker.io/library/buildpack-deps:bookworm-scm
    description: An image with bash, curl, git and CA certificates
    buildArg: BASE
  greeting:
    default: world
    pattern: "^[a-z]+$"
    description: Whom to greet
    buildArg: GREETING

capabilities:
  - type: com.docker.sandbox/network-policy@2
    config:
      runtime:
        allow:
          - { hosts: [example.com], methods: [GET, HEAD] }

  - type: com.docker.sandbox/agent-context@1
    config:
      filename: AGENTS.md
      contentFile: ./hello-context.md
