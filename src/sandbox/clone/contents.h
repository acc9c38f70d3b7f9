/*
 * What a clone holds, in the words of the sandbox's own git:
 *
 *   repositories  the clone's own first, and then submodules and nested ones:
 *     gitDir      its folder in the sandbox
 *     label       its work tree, or else its folder, as seen from the top of the clone; "." for the clone's own
 *     refs        {name: object id}, without the stash and the copies of other repositories' refs
 *     head        an object id, unless there is no commit yet
 *     detached    the ids of commits that may be on no branch
 *     lfsStore, lfs   its folder of LFS objects in the sandbox, and their ids
 *   leftovers     [{kind, text, tree}]: what no fetch brings. fetch.c lists the kinds
 *
 * Ids and the names of refs are well-formed. All other text is any bytes, and must not become a path on the host.
 */
#pragma once

#include "store/record.h"

enum {
    CLONE_MAX_REPOSITORIES = 256,
    CLONE_MAX_LINES = 200000,
};

/* About the workspace `folder`. Starts the sandbox if need be. */
int clone_contents_ask(const struct sandbox *sandbox, const char *folder, json_t **ret, struct error *err);
int clone_contents_parse(struct slice answer, json_t **ret, struct error *err);

bool clone_is_object_id(const char *text);
bool clone_is_ref_name(const char *name);
