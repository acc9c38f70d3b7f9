#pragma once

#include "base/idmap.h"

/*
 * In the finished root: moves into the nested user namespace, gives up the capabilities that a workload's
 * root does not need, and loads the system call filter. Returns the descriptor on which the filter asks the
 * guard.
 */
int confine_self(const struct idmap *map, struct error *err);
