/* What split.c, load.c and export.c share: the tar files of `docker save` and of OCI layouts. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "base/json.h"

#define NAME_ANNOTATION "io.containerd.image.name"

enum {
    ARCHIVE_BLOCK_BYTES = 256 << 10,
};

static inline void free_archive(struct archive **tar)
{
    archive_free(*tar);
}

/*
 * The two halves of a load. On `channel` a link is the message {name, link}. A file is {name}, then {bytes: N} and
 * N bytes for each block, then {}. The result of split_archive(), which its caller sends, ends the archive.
 */
int split_archive(int archive, int channel, struct error *err);
int load_split_archive(int channel, json_t *reply, struct error *err);
