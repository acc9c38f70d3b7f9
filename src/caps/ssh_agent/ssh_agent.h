/*
 * ssh-agent@1, from the commands' side. The user narrows it with these settings, each of which may be absent:
 *
 *   sshAgent          the chosen socket, or "none"
 *   sshAgentAtCreate  SSH_AUTH_SOCK at create, for a later start that has none
 *   sshKeys           the fingerprints of the keys that the sandbox may use
 *   sshKnownHosts     the one file against which servers are matched
 *   sshConfirm        ask before each signature
 *   sshUntil          when access ends, in Unix time
 */
#pragma once

#include "store/record.h"

/* The socket of the backing agent, or null. It may not answer. */
const char *ssh_agent_socket(const struct settings *settings);
/* Why no agent can be offered on `socket`, or null. */
char *ssh_agent_refusal(const char *socket);
/* Refuses workspaces through which a sandbox would reach an agent unfiltered. */
int ssh_agent_check_workspaces(const struct settings *settings, struct error *err);

bool ssh_agent_is_granted(const struct sandbox *sandbox, const char *phase);
/* Sets SSH_AUTH_SOCK in `env` if the phase has a grant. */
void ssh_agent_environment(const struct sandbox *sandbox, const char *phase, json_t *env);
/* Serves the phase's grant, if there is one, until the phase ends. The socket exists when this returns. */
int ssh_agent_open(const struct sandbox *sandbox, int control, const char *phase, struct error *err);
