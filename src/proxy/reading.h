/*
 * Which connections are read, and which may pass as tunnels. No I/O.
 *
 * One server often hosts many sites, and picks among them by the Host header. So a rule on a name holds only if
 * whatever could be HTTP is read. The client chooses its ALPN and its first bytes, and gains nothing by either.
 */
#pragma once

#include "proxy/enforcer.h"

/* In order of strictness. */
enum reading {
    READING_NEVER,
    READING_UNLESS_ASKED, /* unless the origin asks for a client certificate, which only a tunnel can carry */
    READING_ALWAYS,
};

/* For a connection that opens with this hello. */
enum reading reading_for_hello(const struct target *target, const struct verdict *verdict, const struct hello *hello);
/* Whether the user's --bypass-host holds. */
bool reading_is_bypassed(const struct target *target, const struct verdict *verdict);
/* Whether only HTTP, TLS that is read, and SSH may pass. */
bool reading_covers_port(const struct target *target, const struct verdict *verdict);

/* For a failure that would not happen in a tunnel: names --bypass-host, or else says why that is no way out. */
void reading_advise_bypass(const struct target *target, struct refusal *refusal);
/* For a refused HTTPS request. If all that is wrong is that `authority` names another open site, names --bypass-host. */
void reading_advise_on_authority(const struct target *target, struct slice authority, struct refusal *refusal);
/* For a response whose head the proxy cannot take, though the client might. */
void reading_reject_response(const struct target *target, bool is_https, const char *problem, struct refusal *failure);
/* Refuses traffic that would pass unread, and returns false. */
bool reading_refuse(const struct target *target, struct refusal *refusal, const char *reason);
/* The same for another protocol on a port that reading_covers_port(). */
bool reading_refuse_other_protocol(const struct target *target, struct refusal *refusal);
