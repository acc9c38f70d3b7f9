#pragma once

#include "base/idmap.h"
#include "base/netplan.h"

/*
 * In a new network namespace, which has no link to any other: makes every address look reachable, and sends
 * whatever goes to one to the listeners. `ret_firewall` is the socket through which the rules were loaded.
 */
int network_build(const struct idmap *map, struct net_listeners *ret, int *ret_firewall, struct error *err);
