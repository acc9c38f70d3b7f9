#pragma once

#include "base/alloc.h"
#include "kit/capability.h"

extern const struct capability_type type_acp, type_agent_context_1, type_agent_context_2,
    type_agent_interactive_sessions, type_agent_sessions, type_agent_skill, type_agent_skills, type_credential,
    type_dockerd, type_git_identity, type_host_mount, type_host_port, type_kit_registry, type_lifecycle,
    type_long_running, type_network_policy_1, type_network_policy_2, type_port, type_privileged, type_resources,
    type_sbx, type_ssh_agent, type_usb_device, type_volume;

#define NETWORK_KEY_SPACE "network-policy"
#define STORAGE_KEY_SPACE "storage"

/* The key of a request that is identified by its config's "path". */
void keys_by_path(const json_t *config, struct strv *keys);

/* Adds to the set `names` each host that a network policy allows in `phase`, as network_host_name() has it. */
void network_allowed_names(const json_t *config, const char *phase, json_t *names);
/* A host pattern, folded and without its port. */
char *network_host_name(const char *host);
