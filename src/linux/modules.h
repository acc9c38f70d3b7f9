/* Finding a kernel's modules in what depmod has written. */
#pragma once

#include "base/slice.h"
#include "base/strv.h"

enum {
    MODULES_INDEX_LIMIT = 16 << 20
};

/*
 * Adds the module `name` to `paths`, after those that it needs and unless it is there. `index` is the text of
 * modules.dep. False when that does not list it, as for one that is built in.
 */
bool modules_resolve(struct slice index, struct slice name, struct strv *paths);
/* Into this kernel. One that is loaded already is no error. */
int modules_load(int dir, const char *path);
/* Loads every module in the folder `dir` that has this name or alias. -ENOENT when there is none. */
int modules_probe(int dir, const char *wanted);
