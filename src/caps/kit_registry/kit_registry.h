/* kit-registry@1, from the commands' side. docs/kit-registry.md describes it, and src/registry serves it. */
#pragma once

#include "store/record.h"

/* Below the data folder. It holds an OCI layout for each sandbox name and repository: NAME/REPOSITORY. */
#define KIT_REGISTRY_FOLDER "kit-registry/v1"

enum {
    KIT_REGISTRY_PORT = 1022, /* on the sandbox's loopback, where clients accept plain HTTP */
};

/* Sets KIT_REGISTRY in `env` if the sandbox has the grant. */
void kit_registry_environment(const struct sandbox *sandbox, json_t *env);
/* If it has the grant, has the registry served until it stops. The port is open when this returns. */
int kit_registry_open(const struct sandbox *sandbox, int dir, struct error *err);

/* Appends the reference of each Kit that a sandbox has pushed. */
void kit_registry_list(struct strv *references);
