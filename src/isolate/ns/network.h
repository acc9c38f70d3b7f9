#pragma once

#include "base/idmap.h"
#include "base/netplan.h"

/*
 * In a new network namespace, which has no link to any other: makes every address look reachable, and sends
 * whatever goes to one to the listeners. `ret_firewall` is the socket through which the rules were loaded.
 */
int network_build(const struct idmap *map, struct net_listeners *ret, int *ret_firewall, struct error *err);
/* The same for what a VM sends through `link`, on which this namespace is its gateway. */
int network_build_gateway(const char *link, struct net_listeners *ret, int *ret_firewall, struct error *err);
