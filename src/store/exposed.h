/* The table "exposed": every folder of the host that a sandbox has ever been allowed to write. No row is removed. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

int exposed_add(const char *path, struct error *err);
/* Appends them to `paths`. */
int exposed_list(struct strv *paths, struct error *err);
