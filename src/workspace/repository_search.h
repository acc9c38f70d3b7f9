/* Finds the git repositories in a folder, at any depth. It follows no link. */
#pragma once

#include "base/json.h"

enum {
    SEARCH_MAX_FOLDERS = 200000,
};

struct found_repositories {
    struct strv git_folders; /* each `.git` folder, and each other that git would take for a repository */
    struct strv dot_gits;    /* each `.git` of any type */
    struct strv unread;      /* folders that could not be read, or in which the search ended early */
    bool was_refused;        /* the user owns one of those, and could give themselves the right to read it */
};

void found_repositories_free(struct found_repositories *found);
#define AUTO_FOUND CLEANUP(found_repositories_free)

/*
 * Adds absolute paths to `found`, and leaves its lists sorted. The keys of `skipped` are folders to leave out. `cache`
 * names a file in which it keeps the folders that it has seen, so that later it reads only those that have changed.
 *
 * It looks at the shallowest folders first, and at no more than `limit`.
 */
void repository_search(const char *folder, const json_t *skipped, const char *cache, size_t limit,
                       struct found_repositories *found);
