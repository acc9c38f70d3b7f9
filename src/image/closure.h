/* Everything that an image in the store consists of, for all its platforms. */
#pragma once

#include "base/json.h"

/*
 * Appends {mediaType, digest, size} for each blob, once, and after all that it names. An index or manifest also has
 * "manifest": true. Returns -ENOENT when the store lacks one.
 */
int closure_list(const char *digest, json_t *blobs, struct error *err);

/* Adds the image to the OCI layout `folder`, which is made if need be, in the place of any other with this tag. */
int closure_export(const char *digest, const char *folder, const char *tag, struct error *err);
