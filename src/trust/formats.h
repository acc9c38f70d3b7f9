/* The formats in which images keep their trusted roots. No I/O, and no library: init is static and small. */
#pragma once

#include "base/buf.h"

struct certificate {
    char *name; /* lower-case ASCII: a file name, and a keystore's alias */
    struct buf der;
    struct buf pem;
};

/* Each as a whole DER value, with its tag and length. */
struct certificate_names {
    struct slice serial, issuer, subject;
};

struct pem_block {
    struct slice whole; /* from "-----BEGIN" to the end of its last line */
    struct slice base64;
};

/* Takes the next CERTIFICATE or TRUSTED CERTIFICATE, and drops what comes before it. */
bool pem_take_certificate(struct slice *in, struct pem_block *ret);
/* If the PEM text `bundle` holds the certificate `der`, writes the rest of it to `out`, and returns true. */
bool bundle_remove(struct slice bundle, struct slice der, struct buf *out);

/* False when it is no certificate. */
bool certificate_read_names(struct slice der, struct certificate_names *ret);
/* The hash of the subject by which OpenSSL finds a root in a folder. False when it is no certificate. */
bool certificate_subject_hash(struct slice der, uint32_t *ret);

/*
 * Writes to `out` the Java keystore `store`, JKS or PKCS #12, with these as further trusted entries. False
 * when it is neither, or is a JKS whose password is not the usual one.
 */
bool keystore_add(struct slice store, const struct certificate *const *added, size_t count, struct buf *out);
/* Writes a PKCS #12 keystore that trusts each certificate of a PEM bundle. */
void keystore_from_bundle(struct slice bundle, struct buf *out);
/* A keystore without the certificate `der`, where keystore_add() or a tool put it. */
bool keystore_remove(struct slice store, struct slice der, struct buf *out);
