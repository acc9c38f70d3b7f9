/* Each is defined in its type's file or folder, and listed in caps/table.c. */
#pragma once

#include "caps/type.h"

extern const struct cap_type cap_acp;
extern const struct cap_type cap_agent_context;
extern const struct cap_type cap_agent_sessions;
extern const struct cap_type cap_agent_skill;
extern const struct cap_type cap_agent_skills;
extern const struct cap_type cap_credential;
extern const struct cap_type cap_dockerd;
extern const struct cap_type cap_git_identity;
extern const struct cap_type cap_host_port;
extern const struct cap_type cap_kit_registry;
extern const struct cap_type cap_lifecycle;
extern const struct cap_type cap_long_running;
extern const struct cap_type cap_network_policy;
extern const struct cap_type cap_port;
extern const struct cap_type cap_privileged;
extern const struct cap_type cap_resources;
extern const struct cap_type cap_sbx;
extern const struct cap_type cap_ssh_agent;
extern const struct cap_type cap_storage;
extern const struct cap_type cap_usb_device;
