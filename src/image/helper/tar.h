/* Reads a tar stream, with libarchive, into a layer writer. */
#pragma once

#include "image/writer.h"

struct tar_input {
    /* The next bytes, which stay valid until the next call; none at the end. */
    int (*next)(void *context, struct slice *ret, struct error *err);
    void *context;
    uint64_t max_bytes; /* of all files together, holes included */
};

/* Stops at the archive's end marker, which may be before the end of the input. */
int tar_apply(const struct tar_input *input, struct writer *writer, struct error *err);

/* How far a blob of this size may expand, and the error for one that goes further. */
uint64_t expansion_limit(uint64_t blob_size);
int expansion_error(uint64_t limit, struct error *err);
