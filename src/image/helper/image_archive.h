/* What load.c and export.c share: the tar files of `docker save` and of OCI layouts. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#define NAME_ANNOTATION "io.containerd.image.name"

enum {
    ARCHIVE_BLOCK_BYTES = 256 << 10,
};

static inline void free_archive(struct archive **tar)
{
    archive_free(*tar);
}
