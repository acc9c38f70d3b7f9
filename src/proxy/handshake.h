/* The TLS handshake with an origin, on a connection whose owner keeps the time. */
#pragma once

#include "proxy/conn.h"
#include "proxy/enforcer.h"

bool handshake_start(struct conn *conn, const struct target *target, bool offer_http2, struct refusal *failure);
/* Returns 0 once it is complete and the origin is verified, -EAGAIN, or -EIO with `failure` set. */
int handshake_advance(struct conn *conn, const struct target *target, struct refusal *failure);
/* For an origin that asked for a client certificate on a connection that is read, and got none. */
void handshake_explain_missing_certificate(const struct target *target, struct refusal *failure);
