/* Changes to the user's own network rules. */
#pragma once

#include "caps/option.h"

/* An item of a list may be several, with commas between them. */
struct network_edit {
    const char *policy; /* "kit", "deny" or "allow"; null leaves it */
    struct strv allow_hosts, block_hosts, allow_ranges, block_ranges, bypass_hosts;
    struct strv allow_requests; /* policy/request_rule.h. A comma in one is part of its path */

    /* Only for a sandbox that exists. */
    struct strv removed;
    bool inspect, no_inspect;
};

void network_edit_free(struct network_edit *edit);

/* Their fields are those of a struct network_edit. Create and run take the first, and `network proxy` both. */
extern const struct option network_rule_options[], network_edit_options[];

/* Changes the stored rules, also those of a running sandbox. `sandbox` is loaded again. */
int network_edit_stored(const struct network_edit *edit, bool quiet, struct sandbox *sandbox, struct error *err);
/* The same for a `run` that reuses `sandbox`, if it has any rule to add. */
int network_edit_repeated(const struct network_edit *edit, bool quiet, struct sandbox *sandbox, struct error *err);
/* For a sandbox that has its plan but is not stored yet. Unless `quiet`, says what a rule does less than it seems to. */
int network_edit_draft(const struct network_edit *edit, bool quiet, struct sandbox *draft, struct error *err);
