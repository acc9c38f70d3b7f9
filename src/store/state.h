/* The SQLite database that holds sandboxes, approvals of Kits and recipes, exposed folders and the list of volumes. */
#pragma once

#include "base/json.h"
#include "base/strv.h"

/*
 * Runs one statement, with the strings in `params` bound in order. `ret_rows` may be null; it gets an array
 * of objects keyed by column name. A broken UNIQUE constraint gives -EEXIST.
 */
int state_query(const char *sql, const char *const *params, json_t **ret_rows, struct error *err);
#define SQL_PARAMS(...) ((const char *const[]){ __VA_ARGS__, NULL })
/* For a statement with one column: appends its values. */
int state_query_column(const char *sql, const char *const *params, struct strv *values, struct error *err);
/* Returns 1 when the statement gives a row, and else 0. `ret_text` may be null; it gets that row's only column. */
int state_query_text(const char *sql, const char *const *params, char **ret_text, struct error *err);

/* Adds those of `ids` that are not the id of a row of `table`, in one query however many there are. */
int state_unrecorded(const char *table, const struct strv *ids, struct strv *ret, struct error *err);

/* Opens the database, and makes or upgrades it if need be. Whatever uses it does that by itself. */
int state_open(struct error *err);

/* From now on this process's writes need not outlast a power cut. The database stays whole either way. */
int state_forgo_durability(struct error *err);
int state_resume_durability(struct error *err);

/* For a child of fork() that goes on running: SQLite's locks stay with the parent, so every query fails from now on. */
void state_leave_to_parent(void);

/* Runs `work` in one write transaction, which is rolled back when it fails. */
int state_transaction(int (*work)(void *context, struct error *err), void *context, struct error *err);

/*
 * Removing a sandbox or a volume starts with a write to the database, which would fail on a full disk, just when it is
 * needed most. So a file keeps some space aside. This makes that file, if it is missing and the disk has room.
 */
void state_keep_reserve(void);
/* Deletes that file if the disk is full. Call it before a removal. */
void state_make_room(void);
