/* The host's trusted roots, against which origins are verified. */
#pragma once

#include <openssl/x509_vfy.h>

/* Opens the host's bundle of roots, which the confined proxy may no longer be able to. */
void roots_open(void);
/* The folders of hashed roots, separated by colons. */
const char *roots_folders(void);
/* Lets `store` find the roots of the bundle, and then those of the folders. Call it once. */
void roots_attach(X509_STORE *store);
