#pragma once

#include "base/slice.h"

/*
 * Whether `signature` is `key`'s over `data`, both in SSH's encoding. Knows Ed25519, ECDSA on the NIST curves,
 * and RSA of 2048 to 16384 bits with SHA-2.
 */
bool ssh_verify(struct slice key, struct slice signature, struct slice data);
