/*
 * Each hook's latest output is kept in `dir`, the sandbox's folder, as hooks/STAGE-NUMBER. The first line says whose it
 * is, and the rest is hostile.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"

enum {
    HOOK_LOG_LIMIT = 1 << 20,
};

/* Returns the log, emptied but for its title. */
int hook_log_open(int dir, const char *stage, size_t number, const char *title, struct error *err);
/* Removes those of a stage but for the first `kept`. */
void hook_logs_remove(int dir, const char *stage, size_t kept);
/* [{hook, output}], by stage and then in the order in which they ran. Both are safe to print. */
int hook_logs_read(int dir, json_t **ret, struct error *err);
char *hook_output_printable(struct slice bytes);
