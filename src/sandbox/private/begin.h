#pragma once

#include "store/record.h"

/* Makes the frozen copies that a new sandbox's private workspaces start from. The caller holds the sandbox's lock. */
int private_begin(const struct sandbox *sandbox, struct error *err);
