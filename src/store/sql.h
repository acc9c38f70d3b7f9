/* Statements on the database. Only store/ may include this: the rest uses the functions of each table's file. */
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
