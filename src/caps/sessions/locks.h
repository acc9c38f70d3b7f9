/*
 * Keeps one session of an agent from being driven over ACP and by `run` at once. Each agent has a file in the
 * sandbox's folder, in which a session is a locked byte. Locks last until the descriptor is closed.
 */
#pragma once

#include "caps/sessions/verbs.h"
#include "store/record.h"

/* The acp@1 configs whose agent the sandbox provides. */
json_t *acp_adapters(const json_t *plan);

/* Returns the descriptor for one agent, by its normalized name. */
int session_lock_open(const struct sandbox *sandbox, const char *agent, struct error *err);

/* For `run`. Leaves `ret_lock` alone when the workload's agent has no adapter. */
int session_lock_claim_for_run(const struct sandbox *sandbox, const struct invocation *invocation, int *ret_lock,
                               struct error *err);
/* For ACP. A session that the adapter has just made cannot be the one of a run that named none. */
int session_lock_claim_for_acp(int lock, const char *session, bool is_new, struct error *err);
void session_lock_release(int lock, const char *session);
