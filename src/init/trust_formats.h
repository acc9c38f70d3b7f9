/* The formats in which images keep their trusted roots. No I/O, and no library: init is static and small. */
#pragma once

#include "base/buf.h"

struct certificate {
    char *name; /* lower-case ASCII: a file name, and a keystore's alias */
    struct buf der;
    struct buf pem;
};

/* The hash of the subject by which OpenSSL finds a root in a folder. False when it is no certificate. */
bool certificate_subject_hash(struct slice der, uint32_t *ret);

/*
 * Writes to `out` the Java keystore `store`, JKS or PKCS #12, with these as further trusted entries. False
 * when it is neither, or is a JKS whose password is not the usual one.
 */
bool keystore_add(struct slice store, const struct certificate *const *added, size_t count, struct buf *out);
/* The same without the certificate `der`, where keystore_add() or a tool put it. */
bool keystore_remove(struct slice store, struct slice der, struct buf *out);
