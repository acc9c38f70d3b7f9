#pragma once

#include "sandbox/record.h"

/* A sandbox as `ls --json` shows it: {name, id, agent, status, isolation, workspaces}. */
json_t *summary_of(const struct sandbox *sandbox);
/* Prints indented JSON on standard output, in ASCII, so that it cannot steer a terminal. */
void summary_print_json(const json_t *value);
