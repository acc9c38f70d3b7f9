#pragma once

#include "store/record.h"

/* A sandbox as `ls --json` shows it: {name, id, agent, status, isolation, workspaces}. */
json_t *summary_of(const struct sandbox *sandbox);
