/*
 * SHA-1 and SHA-256 (FIPS 180-4), for the names and checksums in trust stores. Init is a static program, and not
 * every distribution has a static library for them. Programs on the host use libmd or OpenSSL.
 */
#pragma once

#include "base/slice.h"

enum {
    SHA1_BYTES = 20,
    SHA256_BYTES = 32,
};

void hash_sha1(struct slice bytes, uint8_t ret[static SHA1_BYTES]);
void hash_sha256(struct slice bytes, uint8_t ret[static SHA256_BYTES]);
