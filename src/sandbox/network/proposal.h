/* From network log entries to the narrowest mixin that would have let them pass. It does no I/O. */
#pragma once

#include "sandbox/network/attempt.h"

enum {
    PROPOSAL_MAX_HOSTS = 1000,
    PROPOSAL_MAX_PATHS = 50, /* for one method on one host; more are folded into their folders */
};

struct proposal_phase {
    const char *name;
    struct policy *granted; /* the Kits' rules and the user's blocks */
    struct policy *open;    /* the same under --policy allow, which leaves only denies and bounds */
    json_t *hosts;          /* {"HOST:PORT": true for the whole connection, or {METHOD: {GLOB: true}}} */
    json_t *looked_up;      /* {NAME: whether it was only ever looked up} */
};

struct proposal {
    bool narrow; /* by method and path, wherever all traffic to a host was read */
    struct proposal_phase phases[2];
    json_t *omitted; /* {what was refused and is not granted here: why} */
};

int proposal_init(struct proposal *proposal, const struct sandbox *sandbox, bool narrow, struct error *err);
void proposal_free(struct proposal *proposal);
void proposal_add(struct proposal *proposal, const json_t *entry);
/* The descriptor as YAML, or null when it would allow nothing. */
char *proposal_descriptor(struct proposal *proposal, const char *sandbox_name);
