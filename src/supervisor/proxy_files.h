#pragma once

#include "supervisor/proxy_link.h"

/* Gives the proxy copies of the host's resolv.conf and hosts, as they are now, and waits until it has taken them. */
int proxy_send_lookup_files(struct link *link, struct error *err);
