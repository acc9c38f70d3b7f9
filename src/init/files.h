#pragma once

#include "base/json.h"

/* The "files" and "sync" requests of wire/init.h. The first gives the calling process the user's groups. */
int files_write(const json_t *request, struct error *err);
int files_sync(const json_t *request, struct error *err);
