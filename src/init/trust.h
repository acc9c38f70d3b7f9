/* Makes the sandbox's programs trust the proxy's CA and the host's extra roots. */
#pragma once

#include "base/buf.h"
#include "base/json.h"

#define TRUST_CA_PATH "/usr/local/share/ca-certificates/proxy-ca.crt"
/* The image's roots and ours, in one file that is there whatever the image is. */
#define TRUST_BUNDLE_PATH "/etc/ssl/certs/ca-certificates.crt"

/*
 * Applies what trust_request() made to the filesystem at "/". Call it at each start, as the owner of /etc,
 * once everything is mounted. It writes only what is missing. -ENODATA means that the image has no roots at
 * all: repeat the call after trust_add_public_roots().
 */
int trust_install(const json_t *request, struct error *err);

/* For a template: whether a link with this target is one of those to the CA. */
bool trust_links_to_ca(const char *target);
/* If `path` is a bundle or keystore that holds the CA `ca` (base 64), gives the rest of it, and true. */
bool trust_read_without_ca(const char *path, const char *ca, struct buf *out);
