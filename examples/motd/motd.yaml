# syntax=docker/sandbox-kit:3
schemaVersion: "3"
kind: mixin
version: "1.0.0"
displayName: Message of the day
description: A mixin that ships one file, with its recipe inline
provides: [motd]

build: |
  FROM scratch
  COPY message /opt/motd/message

capabilities:
  - type: com.docker.sandbox/agent-context@1
    config:
      content: Read /opt/motd/message before you start.
