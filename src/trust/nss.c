/*
 * NSS keeps PKCS #11 objects in one table. An attribute's column is "a" and its type in hex, and its value is a blob,
 * in which a number has four big-endian bytes. A root takes two objects: the certificate, and the trust in it.
 */
#include "trust/nss.h"

#include <sqlite3.h>

#include "base/base64.h"
#include "trust/formats.h"
#include "trust/hash.h"

#define CKA_CLASS "a0"
#define CKA_TOKEN "a1"
#define CKA_PRIVATE "a2"
#define CKA_LABEL "a3"
#define CKA_VALUE "a11"
#define CKA_CERTIFICATE_TYPE "a80"
#define CKA_ISSUER "a81"
#define CKA_SERIAL_NUMBER "a82"
#define CKA_SUBJECT "a101"
#define CKA_ID "a102"
#define CKA_TRUST_SERVER_AUTH "ace536358"
#define CKA_TRUST_CLIENT_AUTH "ace536359"
#define CKA_TRUST_CODE_SIGNING "ace53635a"
#define CKA_TRUST_EMAIL_PROTECTION "ace53635b"
#define CKA_TRUST_STEP_UP_APPROVED "ace536360"
#define CKA_CERT_SHA1_HASH "ace5363b4"

#define CKO_CERTIFICATE "x'00000001'"
#define CKO_NSS_TRUST "x'ce534353'"
#define CKC_X_509 "x'00000000'"
#define CKT_NSS_TRUSTED_DELEGATOR "x'ce534352'"
#define CKT_NSS_MUST_VERIFY_TRUST "x'ce534353'"

/* clang-format off */
static const char schema[] =
    "PRAGMA page_size = 1024;"
    "CREATE TABLE nssPublic (id INTEGER PRIMARY KEY, " CKA_CLASS ", " CKA_TOKEN ", " CKA_PRIVATE ", "
        CKA_LABEL ", " CKA_ISSUER ", " CKA_SERIAL_NUMBER ", "
        CKA_CERTIFICATE_TYPE ", " CKA_VALUE ", " CKA_SUBJECT ", " CKA_ID ", "
        CKA_CERT_SHA1_HASH ", " CKA_TRUST_SERVER_AUTH ", " CKA_TRUST_CLIENT_AUTH ", " CKA_TRUST_CODE_SIGNING ", "
        CKA_TRUST_EMAIL_PROTECTION ", " CKA_TRUST_STEP_UP_APPROVED ")";

/* The parameters are the issuer, the serial number, the certificate, the subject and the SHA-1 hash. */
static const char insertion[] =
    "INSERT INTO nssPublic VALUES "
    "(NULL, " CKO_CERTIFICATE ", x'01', x'00', CAST(hex(?5) AS BLOB), ?1, ?2, " CKC_X_509 ", ?3, ?4, ?5, "
        "NULL, NULL, NULL, NULL, NULL, NULL), "
    "(NULL, " CKO_NSS_TRUST ", x'01', x'00', CAST(hex(?5) AS BLOB), ?1, ?2, NULL, NULL, NULL, NULL, "
        "?5, " CKT_NSS_TRUSTED_DELEGATOR ", " CKT_NSS_MUST_VERIFY_TRUST ", " CKT_NSS_MUST_VERIFY_TRUST ", "
        CKT_NSS_MUST_VERIFY_TRUST ", x'00')";
/* clang-format on */

static bool insert_root(sqlite3_stmt *statement, const char *base64)
{
    AUTO_BUF struct buf der = { 0 };
    struct certificate_names names;
    if (!base64_decode(slice_of(base64), &der) || !certificate_read_names(buf_slice(&der), &names))
        return true;
    uint8_t digest[SHA1_BYTES];
    hash_sha1(buf_slice(&der), digest);
    const struct slice values[] = {
        names.issuer, names.serial, buf_slice(&der), names.subject, { (const char *)digest, sizeof digest },
    };
    for (int i = 0; i < (int)ARRAY_LEN(values); i++)
        sqlite3_bind_blob(statement, i + 1, values[i].data, (int)values[i].len, SQLITE_STATIC);
    sqlite3_step(statement);
    return sqlite3_reset(statement) == SQLITE_OK;
}

static bool fill_database(sqlite3 *database, const struct strv *roots)
{
    if (sqlite3_exec(database, schema, NULL, NULL, NULL) != SQLITE_OK)
        return false;
    sqlite3_stmt *statement = NULL;
    if (sqlite3_prepare_v2(database, insertion, -1, &statement, NULL) != SQLITE_OK)
        return false;
    bool ok = true;
    for (size_t i = 0; ok && i < roots->len; i++)
        ok = insert_root(statement, roots->items[i]);
    sqlite3_finalize(statement);
    return ok;
}

static bool write_database(sqlite3 *database, struct buf *out)
{
    sqlite3_int64 size = 0;
    unsigned char *bytes = sqlite3_serialize(database, "main", &size, 0);
    if (!bytes)
        return false;
    buf_add(out, bytes, (size_t)size);
    sqlite3_free(bytes);
    return true;
}

int trust_nss_database(const struct strv *roots, struct buf *out, struct error *err)
{
    sqlite3 *database = NULL;
    int r = 0;
    if (sqlite3_open(":memory:", &database) != SQLITE_OK || !fill_database(database, roots) ||
        !write_database(database, out))
        r = error_set(err, -EIO, "cannot make the browsers' list of roots: %s", sqlite3_errmsg(database));
    sqlite3_close(database);
    return r;
}
