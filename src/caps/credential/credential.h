/* credential@1: which stored secret answers which request, and what a sandbox sees of it. */
#pragma once

#include "base/list.h"
#include "secret/binding.h"

struct bound_credential {
    struct binding binding;
    json_t *exposed_key; /* the real key, where the sandbox gets it and the setup needs it; otherwise null */
};
/* What the type observes: one for each request. */
typedef LIST_TYPE(struct bound_credential) credential_facts;
