ARG BASE_IMAGE

FROM ${BASE_IMAGE} AS unpack
ARG TARGETARCH
ARG VERSION
USER root
ADD https://github.com/cli/cli/releases/download/v${VERSION}/gh_${VERSION}_linux_${TARGETARCH}.tar.gz /gh.tar.gz
RUN mkdir /release && tar -xzf /gh.tar.gz -C /release --strip-components=1 --no-same-owner

FROM scratch
COPY --from=unpack /release/bin/gh /usr/local/bin/gh
ENV GH_NO_UPDATE_NOTIFIER=1
