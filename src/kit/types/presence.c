/* The types without a config, which are present or absent. */
#include "kit/types/types.h"

#define PRESENCE_GRANT(name, line, words)                                                                              \
    static void name##_grants(UNUSED const json_t *config, json_t *surface)                                            \
    {                                                                                                                  \
        surface_add(surface, line);                                                                                    \
    }                                                                                                                  \
    static char *name##_describe(UNUSED const struct grant *grant, UNUSED const char **ret_detail)                     \
    {                                                                                                                  \
        return xstrdup(words);                                                                                         \
    }                                                                                                                  \
    static const struct grant_kind name##_kind = { line, 1, .describe = name##_describe }

PRESENCE_GRANT(privileged, "privileged", "run PRIVILEGED, with full control of the sandbox's kernel");
PRESENCE_GRANT(git_identity, "git-identity", "know your Git name and email address");
PRESENCE_GRANT(kit_registry, "kit-registry", "push Kits to a registry on this host, and pull them back");

const struct capability_type type_privileged = {
    .type = SANDBOX_TYPE("privileged@1"),
    .grants = privileged_grants,
    .grant_kind = &privileged_kind,
};

const struct capability_type type_git_identity = {
    .type = SANDBOX_TYPE("git-identity@1"),
    .grants = git_identity_grants,
    .grant_kind = &git_identity_kind,
};

const struct capability_type type_kit_registry = {
    .type = SANDBOX_TYPE("kit-registry@1"),
    .grants = kit_registry_grants,
    .grant_kind = &kit_registry_kind,
};

const struct capability_type type_long_running = { .type = SANDBOX_TYPE("long-running@1") };

const struct capability_type type_sbx = { .type = SANDBOX_TYPE("sbx@1"), .workload_only = true };
