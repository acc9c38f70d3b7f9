/* Carries a connection's bytes unchanged, in the kernel once no ClientHello can follow. */
#pragma once

#include "proxy/dial.h"
#include "proxy/front.h"

/* Takes over `origin`. Bytes that either connection has read already go first. */
struct front *tunnel_new(struct client *client, struct conn *origin, const struct route *route);
/* After a change of rules or credentials. If the tunnel has to end, `refusal` says why, or has no status. */
bool tunnel_still_allowed(const struct front *front, struct refusal *refusal);
