/* What the parts of init/trust.h share: a list of roots, and reading and writing the files that hold them. */
#pragma once

#include "trust/formats.h"

enum {
    TRUST_MAX_STORE_BYTES = 8 << 20,
};

struct roots {
    struct certificate *items; /* the sandbox's CA is the first */
    size_t count;
};

void roots_free(struct roots *roots);
#define AUTO_ROOTS CLEANUP(roots_free)
/* False, and no change, when it is no certificate. */
bool roots_add(struct roots *roots, struct slice base64);
/* Adds each certificate of a PEM file. */
int roots_add_file(struct roots *roots, const char *path);
/* Appends those that `bundle` lacks, and returns whether there were any. */
bool roots_extend_bundle(const struct roots *roots, struct buf *bundle);

static inline bool store_contains(const struct buf *store, const struct buf *part)
{
    return memmem(buf_str(store), store->len, buf_str(part), part->len);
}

/* The sandbox may have left anything at a store's path, so this refuses a pipe or a device. */
int store_read(const char *path, struct buf *out);
/* Replaces the file that `path` leads to, and keeps the links. Missing folders are made. */
int store_write(const char *path, struct slice contents);
/* The same, unless the file has these contents already. */
int store_ensure(const char *path, struct slice contents);
/* Tells the user of the failure `r`, unless the store is merely absent or read-only. That is no reason not to start. */
void store_report(int r, const char *path);
/* Whether `path` exists in the sandbox's own root filesystem, and so in no folder that is shared with it. */
bool store_is_on_root(const char *path);
