/* What differs between two trees, as a list for people. What lies in git's folders is only summed up. */
#pragma once

#include "base/json.h"
#include "tree/held.h"

#define REASON_IGNORED "large and ignored" /* one of the `reasons` below */

struct change {
    const char *path;
    const char *from;                  /* only if it was renamed */
    const struct node *before, *after; /* both are leaves, or both folders; one may be null */
    bool is_held;
};

struct changes {
    struct buf list;          /* of struct change, the held ones first, and then by path */
    struct strv uncovered;    /* paths of which one side's contents are not known. A folder's ends with a slash */
    struct strv reasons;      /* for each of those, in words */
    struct strv repositories; /* git folders whose refs have changed */
};

void changes_free(struct changes *changes);
#define AUTO_CHANGES CLEANUP(changes_free)

static inline size_t changes_count(const struct changes *changes)
{
    return changes->list.len / sizeof(struct change);
}

static inline struct change *changes_at(const struct changes *changes, size_t index)
{
    return (struct change *)(void *)changes->list.data + index;
}

struct comparison {
    const struct node *before, *after;
    const struct strv *paths;
    const struct held_rules *held;
    /* For a private workspace, and otherwise null: the host's tree. What it has already is no change. */
    const struct node *host;
    bool only_covered; /* a change to what is left out is not listed */
};

void changes_find(const struct comparison *comparison, struct changes *ret);

/* Adds what `top` leaves out to `uncovered`. */
void changes_add_omissions(struct changes *changes, const struct node *top, const struct strv *paths);

/*
 * {changes: [{path, change, held, from?}], uncovered: [path], reasons: [text], repositories: [path], counts: {added,
 * modified, deleted, renamed, held, uncovered}}. Each list has at most `most` items. A path that is not UTF-8 is made
 * printable, and with `printable` so is every other.
 */
json_t *changes_describe(const struct changes *changes, size_t most, bool printable);
json_t *path_as_json(const char *path, bool printable);
