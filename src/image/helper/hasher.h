/* SHA-256 of a stream, through OpenSSL, which uses the processor's own instructions. */
#pragma once

#include <openssl/evp.h>

#include "base/slice.h"

struct hasher {
    EVP_MD_CTX *context;
};

void hasher_start(struct hasher *hasher);
void hasher_add(struct hasher *hasher, struct slice bytes);
/* "sha256:..." */
char *hasher_finish(struct hasher *hasher) __attribute__((returns_nonnull));

void hasher_free(struct hasher *hasher);
