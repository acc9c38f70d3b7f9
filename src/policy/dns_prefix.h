/* The labels with an underscore that put a service's records below a host's name (RFC 8552). No I/O. */
#pragma once

#include "policy/host.h"

/* The name without its leading labels that start with an underscore. The last label always stays. */
struct host dns_prefix_remove(const struct host *name);
/*
 * Whether those labels are on a fixed list. Only then does a rule for the rest of the name cover them: labels of the
 * sandbox's own choosing would carry its data to whoever runs the name servers.
 */
bool dns_prefix_is_known(const struct host *name);
