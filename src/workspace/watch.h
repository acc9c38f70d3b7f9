/*
 * Warns, through base/warnings.h, of git hooks and settings that appear while a sandbox runs. The config cannot be
 * read-only instead, since git replaces that file for `push -u` and much else.
 */
#pragma once

#include "store/record.h"

#define WATCH_WARNING "git"

/* Before the sandbox starts. */
int watch_begin(const struct sandbox *sandbox, struct error *err);
/* Warns of what is new since the last look. Outside a watch it does nothing. */
void watch_check(const struct sandbox *sandbox);
/* A last check, once every process has ended. The process that began the watch also checks folders that were moved. */
void watch_end(const struct sandbox *sandbox);
/* Checks one that runs, and ends the watch of one whose supervisor was killed. */
void watch_catch_up(const struct sandbox *sandbox);
void watch_catch_up_all(void);

/* The findings are printable. Of a sandbox that is gone, only the name is needed. */
json_t *watch_new_warning(const struct sandbox *sandbox, const struct strv *findings, size_t unlisted);

enum cause {
    CAUSE_PRESENT,
    CAUSE_ABSENT, /* for now: a sandbox that runs may have put it aside */
    CAUSE_GONE,
};

/* Takes from a loaded warning the details that are no longer there. `surveys` is an object that saves repeating one. */
enum cause watch_recheck(json_t *warning, json_t *surveys);
