/* The top-level commands. */
#pragma once

#include "cli/command.h"

extern const struct command command_approval;
extern const struct command command_kit;
extern const struct command command_kit_pull;
extern const struct command command_run;
extern const struct command command_create;
extern const struct command command_exec;
extern const struct command command_save;
extern const struct command command_template;
extern const struct command command_cp;
extern const struct command command_start;
extern const struct command command_stop;
extern const struct command command_rm;
extern const struct command command_fetch;
extern const struct command command_ls;
extern const struct command command_inspect;
extern const struct command command_ports;
extern const struct command command_recreate;
extern const struct command command_doctor;
extern const struct command command_logs;
extern const struct command command_skills;
extern const struct command command_volume;
extern const struct command command_secret;
extern const struct command command_network;
extern const struct command command_version;
