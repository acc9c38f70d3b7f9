#pragma once

#include "base/slice.h"

/* Whether one of the service's files gives `key` to `host`, and none revokes it. Each is read anew. */
bool known_hosts_vouch(int line, const char *host, struct slice key);
