ARG BASE
FROM ${BASE}
ARG GREETING
ENV GREETING=${GREETING}
COPY --chmod=755 hello.sh /usr/local/bin/hello
CMD ["/usr/local/bin/hello"]
