/*
 * --clone: a private clone, kept with the sandbox, stands at the first workspace's path. Once the sandbox has had it,
 * only the sandbox's own git runs there.
 */
#pragma once

#include "sandbox/record.h"

/* Whether a draft's settings go with --clone. Like the next three, it does nothing without that option. */
int clone_check_request(const json_t *settings, struct error *err);
/* The clone's real path on the host, or null. */
char *clone_path(const struct sandbox *sandbox);
int clone_make(const struct sandbox *sandbox, struct error *err);
/* Refuses unless all the clone's work is in the original. It starts the sandbox to ask. */
int clone_check_fetched(const struct sandbox *sandbox, struct error *err);

/* Brings the clone's branches and HEAD to refs/remotes/sandbox-NAME/ in the original. */
int clone_fetch(const struct sandbox *sandbox, struct error *err);
