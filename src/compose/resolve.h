/* Whether a closed set of Kits fits together, and in which order (SPEC-v3 §5.3). */
#pragma once

#include "compose/member.h"

/*
 * Puts providers before the Kits that need them, and otherwise keeps the order. Refuses with every fault that
 * it finds. `ret_provides` gets {normalized name: {kit, version?}}.
 */
int resolve_members(struct members *members, json_t **ret_provides, struct error *err);

int resolve_one_workload(const struct members *members, struct error *err);
