/* From a digest to a struct image: indexes, platform choice, the manifest and its config. No I/O. */
#pragma once

#include "image/image.h"

#define DESCRIPTOR_ANNOTATION "vnd.docker.sandbox.kit.descriptor"

#define OCI_TAG_ANNOTATION "org.opencontainers.image.ref.name"
#define OCI_LAYOUT_MARKER "{\"imageLayoutVersion\":\"1.0.0\"}" /* a layout's file "oci-layout" */
#define OCI_INDEX_TYPE "application/vnd.oci.image.index.v1+json"
#define OCI_MANIFEST_TYPE "application/vnd.oci.image.manifest.v1+json"
#define OCI_CONFIG_TYPE "application/vnd.oci.image.config.v1+json"
#define OCI_LAYER_TYPE "application/vnd.oci.image.layer.v1.tar"
#define DOCKER_INDEX_TYPE "application/vnd.docker.distribution.manifest.list.v2+json"
#define DOCKER_MANIFEST_TYPE "application/vnd.docker.distribution.manifest.v2+json"
#define DOCKER_CONFIG_TYPE "application/vnd.docker.container.image.v1+json"

/* This host's architecture, as OCI spells it. */
extern const char host_architecture[];

enum {
    DOCUMENT_MAX_BYTES = 8 << 20, /* an index, a manifest or a config */
    IMAGE_MAX_LAYERS = 256,
    IMAGE_MAX_INDEX_DEPTH = 4,
};

enum blob_kind {
    BLOB_MANIFEST, /* or an index: registries serve both from one place */
    BLOB_CONTENT,
};

struct document_source {
    /* Appends at most DOCUMENT_MAX_BYTES. The caller verifies them. */
    int (*read)(void *context, enum blob_kind kind, const char *digest, struct buf *out, struct error *err);
    /* Gets each document once it is verified. May be null. */
    int (*keep)(const char *digest, struct slice bytes, struct error *err);
    void *context;
    const char *machine; /* as in struct pull_options */
};

/* Fills in everything but `origin` and `tag`. */
int manifest_load(const struct document_source *source, const char *digest, struct image *ret, struct error *err);

/*
 * The documents of every platform: [{digest, manifest, config?, listedAs?, indexes}]. `indexes` lead to the manifest,
 * outermost first, and `listedAs` is the platform that the last of them gives. `ret` may be null.
 */
int manifest_list_platforms(const struct document_source *source, const char *digest, json_t **ret, struct error *err);

/* Checks one element of struct image's `layers`. */
int manifest_check_layer(const json_t *layer, struct error *err);

/* Both return -EBADMSG for content that is not what was promised. */
int verify_digest(const char *expected, const char *actual, struct error *err);
int verify_size(const char *digest, uint64_t expected, uint64_t actual, struct error *err);
