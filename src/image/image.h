/*
 * Images, as the rest of kitbox sees them. Whatever is in the store is answered in this process; the network
 * and archives are left to the kitbox-image helper, so that a cached run loads neither libcurl nor
 * libarchive.
 */
#pragma once

#include "base/buf.h"
#include "base/idmap.h"
#include "base/json.h"

enum pull_policy {
    PULL_MISSING,
    PULL_ALWAYS,
    PULL_NEVER,
};

struct settings;

struct pull_options {
    enum pull_policy policy;
    bool quiet;
    const char *machine; /* the ARCHITECTURE[/VARIANT] to take from an index; null for this host's */

    /* For Kits. The image layer only carries these, and each may be null. */
    const json_t *signer;            /* build/signature.h */
    const json_t *build_args;        /* {[KIT.]NAME: value} */
    json_t *unused_args;             /* loses each of those keys that a Kit takes */
    const struct settings *settings; /* of the sandbox that the Kit is for */
    bool yes;                        /* a recipe may run without asking */
};

struct image {
    char *origin;        /* the repository or layout, normalized and without tag or digest */
    char *tag;           /* null when the reference has none */
    char *digest;        /* of what the reference names: an index or a manifest */
    json_t *annotations; /* the index's where they hold a descriptor, else the platform manifest's */
    json_t *config;      /* the "config" object of the image config: Env, Entrypoint, ... */
    json_t *layers;      /* lowest first: [{digest, diffId, mediaType, size}] */
    char *foreign;       /* the image's "os/architecture" when that is not the one asked for, else null */
};

void image_free(struct image *image);
#define AUTO_IMAGE CLEANUP(image_free)

/* The manifest and config of a registry reference or oci:DIR[:TAG]. Fetches no layer. */
int image_resolve(const char *reference, const struct pull_options *options, struct image *ret, struct error *err);

/* Whether the store knows this registry reference. */
bool image_was_pulled(const char *reference);

/* image_resolve() for an image whose documents are in the store. It has no origin. */
int image_load_stored(const char *digest, struct image *ret, struct error *err);

/* Puts the documents of all its platforms in the store. The caller frees both results, even after a failure. */
int image_gather(const char *reference, enum pull_policy policy, char **ret_origin, char **ret_digest,
                 struct error *err);
/* manifest_list_platforms() for documents that are in the store. */
int image_list_platforms(const char *digest, json_t **ret, struct error *err);

/* Gives an image that was built here a registry reference, by which image_resolve() then finds it. */
int image_tag(const char *reference, const char *digest, struct error *err);
int image_push(const char *reference, const char *digest, bool quiet, struct error *err);

/* Makes sure that `layers`, of an image from `origin`, lie unpacked in the store with the owners of `map`. */
int image_unpack(const char *origin, const json_t *layers, const struct idmap *map, const struct pull_options *options,
                 struct error *err);

/*
 * Appends the lower folders for a plan's `kits`, all unpacked, for overlayfs with `userxattr`: lowest first, and
 * relative to the data folder. Repeated layers are dropped, and a small one is made and added where layers lean
 * on those below them.
 */
int image_stack(const json_t *kits, const struct idmap *map, struct strv *folders, struct error *err);

/* Reads a regular file as a stack of unpacked layers would show it. Returns -ENOENT when it is not there. */
int image_read_file(const json_t *layers, const struct idmap *map, const char *path, size_t limit, struct buf *out,
                    struct error *err);

/* Refuses when one of a plan's `kits`, all unpacked, would replace or delete a path of another. */
int image_check_collisions(const json_t *kits, const struct idmap *map, struct error *err);
