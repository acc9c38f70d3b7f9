/* The host's side of init/trust.h: which roots a sandbox gains, and the variables that name them. */
#pragma once

#include "base/json.h"

/* The sandbox's CA and the host's extra roots. Call it after proxy_client_attach(). */
int trust_request(int sandbox_dir, json_t **ret, struct error *err);
/* Adds the host's whole bundle. It is large, so it is sent only for an image that turns out to have none. */
void trust_add_public_roots(json_t *request);
