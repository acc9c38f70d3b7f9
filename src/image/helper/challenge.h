/* WWW-Authenticate (RFC 9110, section 11.6.1), as far as registries use it. No I/O. */
#pragma once

#include "base/strv.h"

enum challenge_scheme { /* in order of preference, least first */
    CHALLENGE_NONE,
    CHALLENGE_BASIC,
    CHALLENGE_BEARER,
};

struct challenge {
    enum challenge_scheme scheme;
    char *realm, *service; /* may be null */
};

void challenge_free(struct challenge *challenge);
#define AUTO_CHALLENGE CLEANUP(challenge_free)

/* The best challenge among these header values, each of which may hold several. */
void challenge_choose(const struct strv *headers, struct challenge *ret);
