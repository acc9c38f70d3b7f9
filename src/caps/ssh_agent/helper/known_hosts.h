#pragma once

#include "base/json.h"
#include "base/slice.h"

/* Whether one of the known_hosts `files` gives `key` to `host`, and none revokes it. */
bool known_hosts_vouch(const json_t *files, const char *host, struct slice key);
