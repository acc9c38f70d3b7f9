#include "caps/ssh_agent/helper/verify.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>

#include "base/buf.h"
#include "caps/ssh_agent/request.h"

enum {
    RSA_MIN_BITS = 2048,
    NUMBER_LIMIT = 16384 / 8 + 1, /* bytes */
    RSA_EXPONENT_MAX_BITS = 64,
};

/* Each reads the fields after a key's type, and turns the signature into the form that OpenSSL takes. */
struct scheme;
typedef EVP_PKEY *decoder(const struct scheme *scheme, struct slice key, struct slice signature, struct buf *out);

struct scheme {
    const char *key_type, *signature_type, *digest;
    decoder *decode;
    const char *curve, *group;
};

static const unsigned char *bytes_of(struct slice s)
{
    return (const unsigned char *)s.data;
}

/* A positive mpint, or null. */
static BIGNUM *take_number(struct slice *in)
{
    struct slice number;
    if (!ssh_take_string(in, &number) || number.len == 0 || number.len > NUMBER_LIMIT || bytes_of(number)[0] & 0x80)
        return NULL;
    return BN_bin2bn(bytes_of(number), (int)number.len, NULL);
}

static EVP_PKEY *key_from(const char *algorithm, OSSL_PARAM *params)
{
    EVP_PKEY *key = NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, algorithm, NULL);
    if (context && params && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, params);
    EVP_PKEY_CTX_free(context);
    return key;
}

static EVP_PKEY *decode_ed25519(UNUSED const struct scheme *scheme, struct slice key, struct slice signature,
                                struct buf *out)
{
    struct slice point;
    if (!ssh_take_string(&key, &point) || key.len > 0)
        return NULL;
    buf_add(out, signature.data, signature.len);
    return EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, bytes_of(point), point.len);
}

static EVP_PKEY *decode_ecdsa(const struct scheme *scheme, struct slice key, struct slice signature, struct buf *out)
{
    struct slice curve, point;
    if (!ssh_take_string(&key, &curve) || !slice_is(curve, scheme->curve) || !ssh_take_string(&key, &point) ||
        key.len > 0 || point.len == 0 || point.data[0] != POINT_CONVERSION_UNCOMPRESSED)
        return NULL;
    BIGNUM *r = take_number(&signature), *s = take_number(&signature);
    ECDSA_SIG *pair = ECDSA_SIG_new();
    unsigned char *der = NULL;
    int len = 0;
    if (pair && signature.len == 0 && ECDSA_SIG_set0(pair, r, s) == 1) {
        len = i2d_ECDSA_SIG(pair, &der);
    } else {
        BN_free(r);
        BN_free(s);
    }
    if (len > 0)
        buf_add(out, der, (size_t)len);
    OPENSSL_free(der);
    ECDSA_SIG_free(pair);
    OSSL_PARAM params[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_PKEY_PARAM_GROUP_NAME, (char *)scheme->group, 0),
        OSSL_PARAM_construct_octet_string(OSSL_PKEY_PARAM_PUB_KEY, (char *)point.data, point.len),
        OSSL_PARAM_construct_end(),
    };
    return len > 0 ? key_from("EC", params) : NULL;
}

static EVP_PKEY *decode_rsa(UNUSED const struct scheme *scheme, struct slice key, struct slice signature,
                            struct buf *out)
{
    BIGNUM *e = take_number(&key), *n = take_number(&key);
    OSSL_PARAM_BLD *builder = OSSL_PARAM_BLD_new();
    OSSL_PARAM *params = NULL;
    if (builder && e && n && key.len == 0 && BN_num_bits(n) >= RSA_MIN_BITS &&
        BN_num_bits(e) <= RSA_EXPONENT_MAX_BITS && OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_N, n) == 1 &&
        OSSL_PARAM_BLD_push_BN(builder, OSSL_PKEY_PARAM_RSA_E, e) == 1) {
        params = OSSL_PARAM_BLD_to_param(builder);
        /* Some servers drop leading zeros. */
        for (size_t len = signature.len; len < (size_t)BN_num_bytes(n); len++)
            buf_add_char(out, '\0');
        buf_add(out, signature.data, signature.len);
    }
    EVP_PKEY *result = key_from("RSA", params);
    OSSL_PARAM_free(params);
    OSSL_PARAM_BLD_free(builder);
    BN_free(e);
    BN_free(n);
    return result;
}

static const struct scheme schemes[] = {
    { "ssh-ed25519", "ssh-ed25519", NULL, decode_ed25519 },
    { "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp256", "SHA256", decode_ecdsa, "nistp256", "P-256" },
    { "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp384", "SHA384", decode_ecdsa, "nistp384", "P-384" },
    { "ecdsa-sha2-nistp521", "ecdsa-sha2-nistp521", "SHA512", decode_ecdsa, "nistp521", "P-521" },
    { "ssh-rsa", "rsa-sha2-256", "SHA256", decode_rsa },
    { "ssh-rsa", "rsa-sha2-512", "SHA512", decode_rsa },
};

static bool verify_with(const struct scheme *scheme, struct slice fields, struct slice signature, struct slice data)
{
    AUTO_BUF struct buf decoded = { 0 };
    EVP_PKEY *key = scheme->decode(scheme, fields, signature, &decoded);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool valid = key && context && EVP_DigestVerifyInit_ex(context, NULL, scheme->digest, NULL, NULL, key, NULL) == 1 &&
                 EVP_DigestVerify(context, bytes_of(buf_slice(&decoded)), decoded.len, bytes_of(data), data.len) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    return valid;
}

bool ssh_verify(struct slice key, struct slice signature, struct slice data)
{
    struct slice key_type, signature_type, bytes;
    if (!ssh_take_string(&key, &key_type) || !ssh_take_string(&signature, &signature_type) ||
        !ssh_take_string(&signature, &bytes) || signature.len > 0)
        return false;
    TABLE_EACH(scheme, schemes)
        if (slice_is(key_type, scheme->key_type) && slice_is(signature_type, scheme->signature_type))
            return verify_with(scheme, key, bytes, data);
    return false;
}
