/* agent-skills@1 and agent-skill@1: the host's store of skills, and those that Kits bundle. */
#pragma once

#include "caps/option.h"
#include "isolate/isolate.h"
#include "store/record.h"

extern const struct option skills_options[];

/* The store's folder on the host, which may not exist. Without `settings`, the usual one. */
char *skills_store(const struct settings *settings);

/* Sets {skill name: reason} in `unmet` for each bundled skill that cannot be exposed. The layers are unpacked. */
void skills_find_unmet(const struct sandbox *sandbox, const struct idmap *map, json_t *unmet);

/* What the types observe of the store. */
struct skills_facts {
    char *path;
    bool is_usable;
    struct strv names;
};
