/* Signing is cosign's business. kitbox only asks it whether an image is signed. */
#pragma once

#include "base/json.h"

/*
 * `signer` is {key} or {identity, issuer}, either with an optional `noLog`; with null, nothing is checked.
 * Refuses unless cosign verifies `digest` in the repository `origin`.
 */
int signature_verify(const json_t *signer, const char *origin, const char *digest, struct error *err);
