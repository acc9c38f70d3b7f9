#include "unit.h"

#include <openssl/sha.h>

#include "base/alloc.h"
#include "trust/hash.h"

static void check_length(size_t len)
{
    AUTO_FREE uint8_t *bytes = xmalloc(len);
    for (size_t i = 0; i < len; i++)
        bytes[i] = (uint8_t)(i * 131 + len);
    struct slice message = { (const char *)bytes, len };
    uint8_t ours[SHA256_BYTES], theirs[SHA256_BYTES];
    hash_sha1(message, ours);
    assert_memory_equal(ours, SHA1(bytes, len, theirs), SHA1_BYTES);
    hash_sha256(message, ours);
    assert_memory_equal(ours, SHA256(bytes, len, theirs), SHA256_BYTES);
}

static void hashes_are_those_of_openssl_at_every_length_of_padding(UNUSED void **state)
{
    for (size_t len = 0; len <= 260; len++)
        check_length(len);
    check_length(3000001);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hashes_are_those_of_openssl_at_every_length_of_padding),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
