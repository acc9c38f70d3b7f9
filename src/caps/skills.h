/* agent-skills@1 and agent-skill@1: the host's store of skills, and those that Kits bundle. */
#pragma once

#include "isolate/isolate.h"
#include "store/record.h"

/* Stores the value of --skills. */
int skills_choose(const char *option, struct settings *settings, struct error *err);
/* Stores the value of --skills-dir. */
int skills_choose_store(const char *option, struct settings *settings, struct error *err);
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
