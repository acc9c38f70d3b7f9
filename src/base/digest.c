#include "base/digest.h"

#include <sha2.h>

#include "base/alloc.h"

char *digest_of(struct slice bytes)
{
    char hex[SHA256_DIGEST_STRING_LENGTH];
    return xasprintf("sha256:%s", SHA256Data((const uint8_t *)bytes.data, bytes.len, hex));
}

const char *digest_hex(const char *digest)
{
    const char *hex = digest ? after_prefix(digest, "sha256:") : NULL;
    return hex && strspn(hex, "0123456789abcdef") == 64 && hex[64] == '\0' ? hex : NULL;
}
