/* A new blob on its way into the store, named by what it turns out to hold. */
#pragma once

#include "image/helper/hasher.h"
#include "image/store.h"

struct blob {
    struct store_work work;
    struct hasher hasher;
    int fd;
    uint64_t size;
};

#define BLOB_INIT ((struct blob){ .work = STORE_WORK_INIT, .fd = -1 })
void blob_free(struct blob *blob);
#define AUTO_BLOB CLEANUP(blob_free)

int blob_begin(struct blob *blob, struct error *err);
int blob_add(struct blob *blob, struct slice bytes, struct error *err);
/* Gives its descriptor, {mediaType, digest, size}. */
int blob_commit(struct blob *blob, const char *media_type, json_t **ret, struct error *err);

/* Stores a JSON document, of which it takes ownership, and gives its descriptor. */
int blob_put_json(json_t *document, const char *media_type, json_t **ret, struct error *err);
/* The same for the manifest of these descriptors. */
int blob_put_manifest(json_t *config, json_t *layers, json_t **ret, struct error *err);
/* Null unless the store holds it intact, and it is JSON. */
json_t *blob_read_json(const char *digest);
