/* Follows the network logs of all sandboxes. */
#pragma once

#include "base/json.h"

enum {
    DECISIONS_KEPT = 200
};

/*
 * A task's work, which ends only with an error. It sends arrays of the entries of store/network_log.h, each with the name
 * of its `sandbox`. It begins with those of the last hour.
 */
int decisions_follow(const json_t *unused, struct error *err);
