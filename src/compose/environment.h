/* The composed image config, and the sandbox's final environment (SPEC-v3 §6.1 and §10). */
#pragma once

#include "compose/member.h"

#define STANDARD_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Which sandbox a plan is for. With a null `id` it is for none, and references to these values stay. */
struct instance {
    const char *id;
    const char *name;
    const char *workspace; /* its host path, or null */
};

/* The workload's config, with what each mixin adds. Its Env is also set in `env`. */
json_t *environment_merge_images(const struct members *members, json_t *env);

/* Sets the variables that the runtime owns, whatever `env` has for them. */
int environment_set_instance(json_t *env, const struct members *members, const json_t *image,
                             const struct instance *instance, struct error *err);

/*
 * What kit.env sees. With `general`, the values that differ from one sandbox to the next are null, so that what
 * is made from the result holds for any sandbox.
 */
json_t *environment_for_expansion(const json_t *env, const struct members *members, const json_t *image, bool general);

/* What kit.env sees of a Kit that stands alone: its image's variables and its args' exports. The rest are null. */
json_t *environment_of_one(const struct member *member, const json_t *exports);
