/*
 * The plan: one JSON value, complete before anything is applied, and stored with the sandbox. Nothing downstream reads a
 * descriptor. When the Kits change, sandbox/revision.h makes another plan for the same root.
 *
 *   format        PLAN_FORMAT
 *   kits          in composition order, which may put a mixin before the workload:
 *                   ref (as typed), name (short, and unique in the plan), origin, digest, kind, surface,
 *                   layers (as in struct image; [] without content), args (every create-phase value),
 *                   givenArgs (those that the user gave), and "builtin" or "host" where they are true.
 *                   A folder with content has its source's `digest`, and its image's as `built`.
 *                   A workload with `template`, {ref, origin, digest}, has that image's layers. Its `env`
 *                   is its own image's Env, without the mixins'
 *   provides      {normalized name: {kit, version?}}, without the packages under deb/ and apk/
 *   image         the composed image config, with OCI's keys: Entrypoint, Cmd, User, WorkingDir, Env, ...
 *   env           {NAME: value}: the image's, then arg exports, then the user's, then the runtime's own
 *   capabilities  the selected requests, merged: [{type, config?, optional, kit, origin, path, name?,
 *                 description?, askers: [{kit, path}]}]. `kit`, `origin` and `path` are the first asker's
 *   network       {install, runtime}, each {allow, deny}, each [{hosts, methods?, paths?, kit}]. Network
 *                 policies are here and not in `capabilities`. The entry of --allow-packages has "packages".
 *                 One that opens a port of the host has "hostPorts", and a "host" line in the surface
 *   surface       the permission surface, as sorted lines (docs/kits.md)
 *   skipped       [{type, kit, path, reason}]
 *   selection     for each request or group: {kit, path, name?, source?, optional, selected,
 *                 members: [{type, path, name?, source?, accepted, reason?}]}
 *   warnings      lines for the user
 *   outdated      what the Kits have changed that only a fresh root can take, in words. A Kit whose files differ from
 *                 the root's has "outdated" too
 *   partial, withheld   mark a plan that grants less than its Kits ask for (compose/narrow.h)
 *
 * Configs are expanded and checked, and have the fields of their page, except as follows. A `phase` is always
 * a list, a command is always an argv, and null or blank fields are absent.
 *
 *   credential@1       one for each request
 *   ssh-agent@1        one for each phase: {phase: [one], unrestricted, sign?, authenticate?}
 *   volume@1           one for each path, which is clean; `tmpfs` is set. size_in_bytes() reads `size`
 *   host-mount@1       one for each path; its owner is the request's `origin`
 *   port@1             one for each port and `transport`, which is set; without `family`, it is ipv4
 *   usb-device@1       one for each match
 *   resources@1        one, with the largest `cpu`, `memory` and `gpu`
 *   lifecycle@1        one: {install, startup, files, interactive?}. Each hook and file also has `kit`, and
 *                      `at`, its place in that Kit. A file has `content`, `overwrite` and a clean `path`
 *   agent-context@1    one for each profile: {filename?, directory?, bodies: [{kit, content or contentFile}]}.
 *                      A contentFile is a path in the image; a folder Kit's arrives as `content`
 *   agent-context@2    one for each profile: {filename?, directory?, content}, with all bodies joined. In both
 *                      versions, no filename means that no Kit named a profile. Only one version is present
 *   acp@1              one for each `agent`, which is normalized; `env` and `protocolVersion` are set. Use it
 *                      only if `provides` has the agent
 *   agent-sessions@1   one, the workload's where it has one; an empty verb is absent
 *   agent-interactive-sessions@1   one; an empty verb is present
 *   agent-skills@1     one for each path, with the widest `mode`
 *   agent-skill@1      one for each `name`, which is set; only beside an agent-skills@1
 *   dockerd@1          one; `autoStart` is set
 *   privileged@1, long-running@1, git-identity@1, kit-registry@1, sbx@1   one, without a config
 */
#pragma once

#include "base/json.h"
#include "kit/type_name.h"

enum {
    PLAN_FORMAT = 1,
};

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

#define REQUESTS_EACH(request, plan, wanted)                                                                           \
    JSON_EACH(request, json_object_get(plan, "capabilities"))                                                          \
        if (!streq(json_get_str(request, "type"), wanted)) {                                                           \
        } else
