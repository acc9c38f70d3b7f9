/* From a sandbox's start to its end, disarms (workspace/disarm.h) what appears in its folders, and warns of that. */
#pragma once

#include "store/record.h"
#include "workspace/git_guard.h"

#define WATCH_WARNING "git"

/* Searches the sandbox's folders, but not those that are keys of `skipped`. First it ends a watch that was cut off. */
void watch_search(const struct sandbox *sandbox, const struct strv *folders, const json_t *skipped,
                  struct found_repositories *ret);
/* Before the sandbox starts, notes what the user has. `whole` lists the folders that a guard serves all of. */
int watch_begin(const struct sandbox *sandbox, const struct git_guard *guard, const struct strv *whole,
                const json_t *skipped, const struct found_repositories *found, struct error *err);
/*
 * From one call to the other, a repository that has appeared is not disarmed, since that would take its hooks and
 * settings from the command too. The first returns a descriptor, or -1.
 */
int watch_command_begins(const struct sandbox *sandbox);
void watch_command_ends(int *command);
#define AUTO_WATCHED_COMMAND CLEANUP(watch_command_ends)
/* Outside a watch it does nothing. */
void watch_check(const struct sandbox *sandbox);
/* The same in another process, for a supervisor whose loop goes on. */
void watch_check_aside(const struct sandbox *sandbox);
/* A last check, once every process has ended. The process that began the watch also follows folders that were moved. */
void watch_end(const struct sandbox *sandbox);
/* Checks one that runs, and ends the watch of one whose supervisor was killed. */
void watch_catch_up(const struct sandbox *sandbox);
void watch_catch_up_all(void);
