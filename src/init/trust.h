/* Makes the sandbox's programs trust the proxy's CA and the host's extra roots. */
#pragma once

#include "base/buf.h"
#include "base/json.h"
#include "trust/paths.h"

/*
 * Applies what trust_request() made to the filesystem at "/". Call it at each start, as the owner of /etc,
 * once everything is mounted. It writes only what is missing. -ENODATA means that the image has no roots at
 * all: repeat the call after trust_add_public_roots().
 */
int trust_install(const json_t *request, struct error *err);

/* Where the filesystem at "/" may have bundles, keystores and folders for local roots. Not all of them exist. */
void trust_list_bundles(struct strv *paths);
void trust_list_keystores(struct strv *paths);
void trust_list_anchor_folders(struct strv *paths);

struct certificate;
/* Makes NAME.pem, a link to `anchor`, and the HASH.N link by which OpenSSL finds that, in /etc/ssl/certs. */
int trust_link_by_hash(const struct certificate *certificate, const char *name, const char *anchor);
