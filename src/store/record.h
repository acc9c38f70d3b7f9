/* What is stored about a sandbox: one row of the table "sandboxes". */
#pragma once

#include "base/json.h"
#include "store/settings.h"

struct sandbox {
    char *id;
    char *name;
    struct settings settings;
    json_t *plan;    /* compose/plan.h */
    json_t *network; /* the user's own rules, from `kitbox network proxy`; {} at create */

    /* Only after sandbox_load_even_damaged(). Such a record must be neither started nor stored. */
    bool settings_are_lost;    /* they could not be read, and are all zeros */
    bool settings_are_partial; /* those of a newer kitbox are missing from them */
};

void sandbox_free(struct sandbox *sandbox);
#define AUTO_SANDBOX CLEANUP(sandbox_free)

/* By name or id. Returns -ENOENT when there is none. */
int sandbox_load(const char *name, struct sandbox *ret, struct error *err);
/* The same, but a damaged record is no error. A plan or rules that cannot be read come back null. */
int sandbox_load_even_damaged(const char *name, struct sandbox *ret, struct error *err);
bool sandbox_is_damaged(const struct sandbox *sandbox);
/* Fills in only the id, and the settings unless they are lost. Returns 1 when there is such a sandbox, and else 0. */
int sandbox_load_settings(const char *id, struct sandbox *ret, struct error *err);

/* These append, in the order of the names. They read no record, so damaged ones are listed too. */
int sandbox_list_names(struct strv *names, struct error *err);
int sandbox_list_names_and_ids(struct strv *names, struct strv *ids, struct error *err);
/* Adds to `ret` those of `ids` that no sandbox has. */
int sandbox_unrecorded(const struct strv *ids, struct strv *ret, struct error *err);

/* Returns -EEXIST when the name is taken. */
int sandbox_insert(const struct sandbox *sandbox, struct error *err);
int sandbox_name_taken(const char *name, struct error *err);
/* Stores the settings, plan and network rules. To change one, load and update in one state_transaction(). */
int sandbox_update(const struct sandbox *sandbox, struct error *err);
int sandbox_delete(const struct sandbox *sandbox, struct error *err);

/* The sandbox with the grants that are withheld from it. The result borrows everything, and is not to be freed. */
struct sandbox sandbox_in_full(const struct sandbox *sandbox);

/* Refuses a plan of a format that this kitbox cannot read. Such a sandbox can only be listed, stopped and removed. */
int sandbox_check_format(const struct sandbox *sandbox, struct error *err);

/* The sandbox's private folder on the host, which is made when missing and removed with the sandbox. */
int sandbox_open_dir(const struct sandbox *sandbox, struct error *err);

/* The sandbox's name, in the characters and length that a host name may have. */
char *sandbox_hostname(const struct sandbox *sandbox);
