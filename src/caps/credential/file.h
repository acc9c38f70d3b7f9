/* Renders an `oauth.credentialFile`. It is given sentinels only, and does no I/O. */
#pragma once

#include "base/buf.h"
#include "base/json.h"

struct credential_values {
    const char *access_token;
    const char *refresh_token;
    const char *scope;   /* separated by spaces */
    const char *api_key; /* null leaves out the key that names it */
};

int credential_file_render(const json_t *file, const struct credential_values *values, struct buf *out,
                           struct error *err);
