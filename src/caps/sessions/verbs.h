/* agent-sessions@1 and agent-interactive-sessions@1: the arguments with which an agent's sessions are driven. */
#pragma once

#include "base/json.h"

enum verb {
    VERB_NEW,
    VERB_PROMPT,
    VERB_RESUME,
    VERB_CONTINUE,
    VERB_PICK,
};

struct invocation {
    enum verb verb;
    const char *value; /* the prompt, or the session's id */
    bool terminal;
};

/* Appends the workload's command for `invocation`, with the user's `args`. A verb that the Kit lacks is refused. */
int verbs_command(const json_t *plan, const struct invocation *invocation, const struct strv *args, struct strv *argv,
                  struct error *err);
/* Whether the agent has headless verbs and no interactive ones. */
bool verbs_are_headless(const json_t *plan);
/* The whole command that lists sessions, or null. */
json_t *verbs_list_command(const json_t *plan);
