#pragma once

#include "base/json.h"

/* The "files" request of init/protocol.h. The calling process becomes the request's user. */
int files_write(const json_t *request, struct error *err);
int files_sync(const json_t *request, struct error *err);
