/* From Kits to the plan of compose/plan.h. The same Kits give the same bytes, in whatever order they come. */
#pragma once

#include "compose/environment.h"
#include "compose/select.h"

struct composition {
    struct strv kit_args; /* [KIT.]NAME=VALUE; borrowed */
    const json_t *env;    /* the user's overrides; may be null */
    struct instance instance;
    struct selector selector;
};

/* Reorders `members`. */
int compose_plan(struct members *members, const struct composition *composition, json_t **ret_plan, struct error *err);

/*
 * All that one Kit could be granted, whatever the host: the surface of every request, with each arg at its
 * given or default value. References to args without a value, and to variables that the Kit does not set, stay.
 */
int compose_asked(const struct member *member, json_t **ret_surface, struct error *err);
