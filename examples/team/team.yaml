# syntax=docker/sandbox-kit:3
schemaVersion: "3"
kind: set
version: "1.0.0"
displayName: Team sandbox
description: hello, gh and motd under one reference

args:
  registry:
    default: localhost:5000
    description: Where the three Kits were pushed
    buildArg: REGISTRY

kits:
  - ref: ${{ kit.args.registry }}/hello:1.0.0
  - ref: ${{ kit.args.registry }}/gh:1.0.0
  - ref: ${{ kit.args.registry }}/motd:1.0.0
