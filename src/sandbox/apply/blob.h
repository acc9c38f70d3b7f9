/* Compares a file with an entry of a git tree, byte for byte and so without any filter. */
#pragma once

#include <sha2.h>
#include <stdbool.h>

/*
 * `entry` is "MODE ID", or null for no file or link. `folder` may be the negative errno of opening it. `ret_hex` gets the
 * SHA-256 of a file that is equal, and is otherwise empty.
 */
bool blob_equals_file(const char *entry, int folder, const char *name, char ret_hex[SHA256_DIGEST_STRING_LENGTH]);
