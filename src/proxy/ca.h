/* The sandbox's certificate authority, and the certificates that it issues for intercepted hosts. */
#pragma once

#include <openssl/x509.h>

#include "base/error.h"
#include "policy/host.h"

/* A new P-256 authority, as PEM. */
int ca_create(const char *sandbox, char **ret_key, char **ret_certificate, struct error *err);
/* Copies both. They are parsed on first use: most sandboxes start faster than OpenSSL does. */
void ca_use(const char *key, const char *certificate);

/* The results are borrowed until the next call. False if the authority is damaged. */
bool ca_issue(const struct host *host, X509 **ret_certificate, EVP_PKEY **ret_key);
