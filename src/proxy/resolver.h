/* The sandbox's DNS server. Every name gets an address, and is judged when the sandbox connects to that. */
#pragma once

#include "base/json.h"
#include "policy/host.h"
#include "proxy/conn.h"

/* Takes up the names that an earlier proxy gave out. */
void resolver_start(const json_t *earlier_names);
/* Takes over a UDP socket. Once an IPv6 one is served, AAAA queries get addresses. */
void resolver_listen(int fd, bool ipv6);
/* Answers the whole queries in a TCP connection's input. */
void resolver_serve(struct conn *conn);

/* As names_restore(). */
bool resolver_restore(struct host *host);
