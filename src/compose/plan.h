/*
 * The plan: one JSON value, complete before anything is applied, stored with the sandbox and never changed.
 * Nothing downstream reads a descriptor.
 *
 *   format        PLAN_FORMAT
 *   kits          in composition order: {ref (as typed), name (short, for people), origin, digest, kind,
 *                 layers (as in struct image), args}. The built-in `host` workload has "host": true, no
 * layers image         the composed image config, with OCI's keys: Entrypoint, Cmd, User, WorkingDir, ... env
 * {NAME: value}: image defaults, then arg exports, then the user's, then the runtime's own capabilities  the
 * selected requests, merged: [{type, kit, optional, config}], where `kit` is the name of the (first) Kit that
 * asked. Configs are expanded and normalized: a `phase` is always a list. Network policies are in `network`
 * instead network       {install, runtime}, each {allow, deny}, each [{hosts, methods?, paths?, kit}] surface
 * the permission surface, as sorted strings skipped       [{type, kit, path, reason}] selection     the
 * record of every request and group
 */
#pragma once

#include "base/json.h"

enum {
    PLAN_FORMAT = 1,
};

#define SANDBOX_TYPE(name) "com.docker.sandbox/" name

/* The first selected request of this type, or null. */
static inline json_t *plan_capability(const json_t *plan, const char *type)
{
    JSON_EACH(request, json_object_get(plan, "capabilities"))
        if (streq(json_get_str(request, "type"), type))
            return request;
    return NULL;
}

static inline json_t *plan_workload(const json_t *plan)
{
    JSON_EACH(kit, json_object_get(plan, "kits"))
        if (streq(json_get_str(kit, "kind"), "workload"))
            return kit;
    return NULL;
}
