/* kit-registry@1, from the commands' side. docs/kit-registry.md describes it, and src/registry serves it. */
#pragma once

#include "store/record.h"

/* Below the data folder. It holds an OCI layout for each sandbox name and repository: NAME/REPOSITORY. */

enum {
    KIT_REGISTRY_PORT = 1022, /* on the sandbox's loopback, where clients accept plain HTTP */
};

/* Appends the reference of each Kit that a sandbox has pushed. */
void kit_registry_list(struct strv *references);
