/* The top-level commands. */
#pragma once

#include "cli/command.h"

extern const struct command command_approval;
extern const struct command command_conformance_kit;
extern const struct command command_kit;
extern const struct command command_kit_pull;
extern const struct command command_run;
extern const struct command command_create;
extern const struct command command_exec;
extern const struct command command_df;
extern const struct command command_prune;
extern const struct command command_requests;
extern const struct command command_reset;
extern const struct command command_completion;
extern const struct command command_complete;
extern const struct command command_sessions;
extern const struct command command_acp;
extern const struct command command_save;
extern const struct command command_template;
extern const struct command command_cp;
extern const struct command command_start;
extern const struct command command_stop;
extern const struct command command_rm;
extern const struct command command_diff;
extern const struct command command_undo;
extern const struct command command_checkpoint;
extern const struct command command_checkpoints;
extern const struct command command_apply;
extern const struct command command_fetch;
extern const struct command command_fork;
extern const struct command command_ls;
extern const struct command command_inspect;
extern const struct command command_ports;
extern const struct command command_setup;
extern const struct command command_ssh_log;
extern const struct command command_ssh_proxy;
extern const struct command command_recreate;
extern const struct command command_kernel;
extern const struct command command_doctor;
extern const struct command command_ps;
extern const struct command command_attach;
extern const struct command command_wait;
extern const struct command command_kill;
extern const struct command command_logs;
extern const struct command command_manual;
extern const struct command command_skills;
extern const struct command command_volume;
extern const struct command command_secret;
extern const struct command command_network;
extern const struct command command_capabilities;
extern const struct command command_conformance;
extern const struct command command_top;
extern const struct command command_version;
extern const struct command command_warnings;

/* Only under the name `sbx`. */
extern const struct command command_sbx_policy;
extern const struct command command_sbx_prune;
extern const struct command command_sbx_reset;

#define DOCKER_PLUGIN_NAME "docker sandbox"
