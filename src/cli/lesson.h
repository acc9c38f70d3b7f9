/* From network log entries to the narrowest mixin that would have let them pass. It does no I/O. */
#pragma once

#include "cli/network.h"

enum {
    LESSON_MAX_HOSTS = 1000,
    LESSON_MAX_PATHS = 50, /* for one method on one host; more are folded into their folders */
};

struct lesson_phase {
    const char *name;
    struct policy *granted; /* the Kits' rules and the user's blocks */
    struct policy *open;    /* the same under --policy allow, which leaves only denies and bounds */
    json_t *hosts;          /* {"HOST:PORT": true for the whole connection, or {METHOD: {GLOB: true}}} */
    json_t *looked_up;      /* {NAME: whether it was only ever looked up} */
};

struct lesson {
    bool narrow; /* by method and path, wherever all traffic to a host was read */
    struct lesson_phase phases[2];
    json_t *omitted; /* {what was refused and is not granted here: why} */
};

int lesson_init(struct lesson *lesson, const struct sandbox *sandbox, bool narrow, struct error *err);
void lesson_free(struct lesson *lesson);
void lesson_add(struct lesson *lesson, const json_t *entry);
/* The descriptor as YAML, or null when it would allow nothing. */
char *lesson_descriptor(struct lesson *lesson, const char *sandbox_name);
