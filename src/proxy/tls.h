/* TLS towards the sandbox and towards origins. Nothing is set up, and no trust is parsed, until it is needed. */
#pragma once

#include <openssl/ssl.h>

#include "policy/host.h"

/* Opens the host's bundle of roots, which the confined proxy may no longer be able to. */
void tls_open_trust(void);
/* The folders of hashed roots, separated by colons. */
const char *tls_trust_folders(void);

/* These return null on failure. */
SSL *tls_accept_as(const struct host *host);
/* The handshake fails unless the origin's certificate is trusted and names `host`. */
SSL *tls_connect_to(const struct host *host, bool offer_http2);

bool tls_chose_http2(const SSL *tls);
