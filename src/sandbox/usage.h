/* What kitbox keeps on the disk, and which of it is unused. Paths are relative to the data folder. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* The bytes that these trees take, whichever of a sandbox's users own them. A missing one takes none. */
int usage_measure(const struct strv *paths, uint64_t *ret, struct error *err);

/* Appends what lies in the image store and is needed by no sandbox or template. */
int usage_find_unused(bool with_unpushed, struct strv *unused, struct error *err);
