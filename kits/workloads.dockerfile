# The recipe of every built-in workload: one base, and a stage for each Kit. The descriptors give the args.
ARG BASE_IMAGE
ARG STAGE

FROM ${BASE_IMAGE} AS base
USER root
# Debian 13 has the docker command in a package of its own.
RUN export DEBIAN_FRONTEND=noninteractive \
 && apt-get update \
 && apt-get install -y --no-install-recommends \
        ca-certificates curl docker.io git less openssh-client procps python3 python3-pip python3-venv sudo wget \
        $(apt-cache --names-only search '^docker-cli$' | cut -d' ' -f1) \
        $(command -v npm >/dev/null || echo nodejs npm) \
 && apt-get clean && rm -rf /var/lib/apt/lists/*
RUN [ "$(node -p 'parseInt(process.versions.node)')" -ge 20 ] \
 || { echo "The base image needs Node.js 20 or later, or an apt source that has it." >&2; exit 1; }

# npm looks for its global settings below the prefix, so the base image's own move there too.
RUN if previous=$(id -nu 1000 2>/dev/null); then userdel --remove "$previous"; fi \
 && groupadd --force --gid 1000 agent \
 && useradd --uid 1000 --gid agent --groups docker --create-home --shell /bin/bash agent \
 && echo 'agent ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/agent && chmod 440 /etc/sudoers.d/agent \
 && install -o agent -g agent -m 644 /dev/null /etc/sandbox-persistent.sh \
 && prefix=/usr/local/share/npm-global settings=$(npm config get globalconfig --logs-max=0) \
 && mkdir -p $prefix/bin $prefix/etc $prefix/lib \
 && if [ -f "$settings" ]; then cp "$settings" $prefix/etc/npmrc; fi \
 && chown -R agent:agent $prefix \
 && echo "PATH=$prefix/bin:\$PATH" >/etc/profile.d/npm-global.sh
ENV NPM_CONFIG_PREFIX=/usr/local/share/npm-global \
    PATH=/home/agent/.local/bin:/usr/local/share/npm-global/bin:$PATH \
    BASH_ENV=/etc/sandbox-persistent.sh \
    LANG=C.UTF-8
USER agent
ENTRYPOINT []
CMD []

FROM base AS shell
CMD ["bash"]

FROM base AS from-npm
ARG PACKAGE
ARG VERSION
RUN npm_config_allow_scripts="$PACKAGE" npm install --global --no-audit --no-fund "$PACKAGE@$VERSION" && rm -rf ~/.npm

FROM from-npm AS claude
ENV CLAUDE_CONFIG_DIR=/home/agent/.claude CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
ENTRYPOINT ["claude", "--dangerously-skip-permissions"]

FROM from-npm AS codex
ENTRYPOINT ["codex"]

FROM from-npm AS copilot
# It ignores a token without a prefix that it knows, so this is the sentinel behind one.
ENV COPILOT_GITHUB_TOKEN=github_pat_proxy-managed-copilot COPILOT_AUTO_UPDATE=false COPILOT_ALLOW_ALL=true
ENTRYPOINT ["copilot", "--yolo", "--disable-client-telemetry"]

FROM from-npm AS gemini
ENV GEMINI_CLI_TRUST_WORKSPACE=true
ENTRYPOINT ["gemini", "--yolo"]

FROM base AS kiro
ARG VERSION
RUN cd "$(mktemp -d)" \
 && curl -fsSL -o kiro.tar.gz "https://prod.download.cli.kiro.dev/stable/$VERSION/kirocli-$(uname -m)-linux.tar.gz" \
 && tar -xzf kiro.tar.gz \
 && find . -type f -name 'kiro-cli*' -perm -u+x -exec install -D -t ~/.local/bin {} + \
 && rm -rf "$PWD" && test -x ~/.local/bin/kiro-cli
ENTRYPOINT ["kiro-cli", "chat", "--trust-all-tools"]

FROM base AS cagent
ARG VERSION
RUN release="https://github.com/docker/docker-agent/releases/download/v$VERSION" \
 && curl -fsSL --create-dirs -o ~/.local/bin/cagent "$release/docker-agent-linux-$(dpkg --print-architecture)" \
 && chmod 755 ~/.local/bin/cagent
ENV TELEMETRY_ENABLED=false
ENTRYPOINT ["cagent", "run", "--yolo"]

FROM ${STAGE}
