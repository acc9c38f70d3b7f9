#pragma once

#include "base/json.h"

/* The "setup" request of wire/init.h. It runs at every start, and changes only what is not yet right. */
int setup_apply(const json_t *request, struct error *err);
