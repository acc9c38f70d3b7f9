/* TLS towards the sandbox and towards origins. Nothing is set up, and no trust is parsed, until it is needed. */
#pragma once

#include <openssl/ssl.h>

#include "policy/host.h"

/* These return null on failure. */
SSL *tls_accept_as(const struct host *host);
/* The handshake fails unless the origin's certificate is trusted and names `host`. */
SSL *tls_connect_to(const struct host *host, bool offer_http2);

bool tls_chose_http2(const SSL *tls);
