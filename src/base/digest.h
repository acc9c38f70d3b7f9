#pragma once

#include "base/slice.h"

/* "sha256:" and 64 hex digits, for small inputs. Layers are hashed with OpenSSL, in the image helper. */
char *digest_of(struct slice bytes) __attribute__((returns_nonnull));
/* The hex digits of a well-formed digest, which are safe as a file name; otherwise null. */
const char *digest_hex(const char *digest);
