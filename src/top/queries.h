/* The work of the tasks that call the library. None starts a sandbox, or keeps one from stopping itself. */
#pragma once

#include "base/json.h"

/* Sends {sandboxes: [{id, name, agent, status, workspace, ephemeral, warnings}], warnings}, with counts of warnings. */
int query_sandboxes(const json_t *unused, struct error *err);
/* These send what kitbox_list_jobs() and kitbox_survey_requests() give. */
int query_jobs(const json_t *unused, struct error *err);
int query_requests(const json_t *unused, struct error *err);
/* Takes a sandbox, and sends the number of files that `kitbox diff` would list. */
int query_changes(const json_t *sandbox, struct error *err);

/* Takes {sandbox, confirmed}. */
int order_stop(const json_t *order, struct error *err);
/* Takes {request, allow}. */
int order_answer(const json_t *order, struct error *err);
