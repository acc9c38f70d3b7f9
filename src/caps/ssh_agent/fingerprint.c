#include "caps/ssh_agent/fingerprint.h"

#include <sha2.h>

#include "base/alloc.h"
#include "base/base64.h"

char *ssh_fingerprint(struct slice key)
{
    SHA2_CTX context;
    uint8_t hash[SHA256_DIGEST_LENGTH];
    SHA256Init(&context);
    SHA256Update(&context, (const uint8_t *)key.data, key.len);
    SHA256Final(hash, &context);
    AUTO_FREE char *text = base64_encode((struct slice){ (const char *)hash, sizeof hash });
    return xasprintf("SHA256:%.*s", (int)strcspn(text, "="), text);
}
