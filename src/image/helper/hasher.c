#include "image/helper/hasher.h"

#include <assert.h>
#include <openssl/sha.h>

#include "base/alloc.h"
#include "base/text.h"

void hasher_start(struct hasher *hasher)
{
    hasher->context = EVP_MD_CTX_new();
    int ok = hasher->context && EVP_DigestInit_ex(hasher->context, EVP_sha256(), NULL);
    assert(ok);
}

void hasher_add(struct hasher *hasher, struct slice bytes)
{
    int ok = EVP_DigestUpdate(hasher->context, bytes.data, bytes.len);
    assert(ok);
}

char *hasher_finish(struct hasher *hasher)
{
    unsigned char sum[SHA256_DIGEST_LENGTH];
    int ok = EVP_DigestFinal_ex(hasher->context, sum, NULL);
    assert(ok);
    AUTO_FREE char *hex = text_hex(sum, sizeof sum);
    return xasprintf("sha256:%s", hex);
}

void hasher_free(struct hasher *hasher)
{
    EVP_MD_CTX_free(take_ptr(&hasher->context));
}
