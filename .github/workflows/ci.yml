name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  ci:
    # The tests make namespaces and loop devices through sudo, so they need the runner itself and not a container.
    # Its AppArmor restricts user namespaces. scripts/allow-userns loads a profile for them, so no sysctl is changed.
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # scripts/build-releases builds earlier releases from the history
          persist-credentials: false

      - name: Make room for the tests' images
        run: sudo rm -rf /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet

      # Without micromamba, the tests that build Kits would skip.
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/micromamba-bin/micromamba
          init-shell: none

      - name: Put micromamba where sudo finds it
        run: sudo install "$RUNNER_TEMP/micromamba-bin/micromamba" /usr/local/bin/

      - name: Install the keys that verify the tests' Debian 13 root
        run: |
          sudo apt-get -qq update
          sudo apt-get -qq install --no-install-recommends debian-archive-keyring

      - run: .ci/run
