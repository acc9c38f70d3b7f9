/*
 * Tells a client that rejects the proxy's certificate from one that merely has no use for its connection. No I/O.
 *
 * Some send an alert. Others, such as curl with a pinned key, finish the handshake, look at the certificate, and hang
 * up. So do browsers, which connect ahead of need, and clients that open several connections and keep the first.
 * The answer only ever leads to a log entry.
 */
#pragma once

#include "proxy/conn.h"
#include "proxy/enforcer.h"

enum {
    PINNING_HANG_UP_MS = 1000, /* after the handshake. A later one is of an idle connection */
};

struct pinning {
    uint64_t uses_before;
    bool is_browser;
};

/* When a hello has come. */
void pinning_start(struct pinning *pinning, const struct target *target, const struct hello *hello);
/* Some client has sent data through TLS with the proxy's certificate. */
void pinning_note_use(const struct target *target);
/* For a connection that ended without data. `has_sibling`: another to the same target is still at that stage. */
bool pinning_is_likely(const struct pinning *pinning, const struct target *target, const struct conn *conn,
                       bool has_sibling);
void pinning_explain(const struct target *target, const struct conn *conn, struct refusal *failure);
