#pragma once

#include <stdbool.h>

/* Loads the capture rules into this network namespace. Returns the netlink socket, or a negative errno. */
int firewall_load(bool ipv6, bool gateway);
