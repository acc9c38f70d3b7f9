/*
 * agent-skills@1 and agent-skill@1: the host's store of skills, and those that Kits bundle. The setting "skills" is the
 * most access that the user gives to the store: "off", "readonly" (also when absent) or "readwrite".
 */
#pragma once

#include "isolate/isolate.h"
#include "store/record.h"

/* Stores the value of --skills. */
int skills_choose(const char *option, struct settings *settings, struct error *err);
/* Stores the value of --skills-dir, as the setting "skillsDir". */
int skills_choose_store(const char *option, struct settings *settings, struct error *err);
/* The store's folder on the host, which may not exist. Without `settings`, the usual one. */
char *skills_store(const struct settings *settings);

/* Sets {skill name: reason} in `unmet` for each bundled skill that cannot be exposed. The layers are unpacked. */
void skills_find_unmet(const struct sandbox *sandbox, const struct idmap *map, json_t *unmet);

/* Whether a start would mount the store. */
bool skills_are_shared(const struct sandbox *sandbox);
/* The mounts, and then the links to append to `files` (wire/init.h). */
void skills_describe(const struct sandbox *sandbox, struct isolate_spec *spec);
int skills_files(const struct sandbox *sandbox, json_t *files, struct error *err);
