/* Reads and writes git's index, as gitformat-index(5) describes it. No I/O. */
#pragma once

#include "base/buf.h"
#include "base/json.h"

enum {
    GIT_MAX_INDEX_BYTES = 1 << 29,
    GIT_SHA1_BYTES = 20,
    GIT_SHA256_BYTES = 32,
};

struct git_entry {
    const char *fixed; /* the times, mode, owner, size and object id, in the file that was read */
    size_t path;       /* for git_entry_path() */
    uint32_t mode, size;
    uint32_t stage;
    bool assume_unchanged, skip_worktree, intent_to_add;
};

/* It borrows from the bytes that were read. */
struct git_index {
    size_t hash_bytes;
    uint32_t version;
    struct git_entry *entries;
    size_t count;
    struct buf paths;
    struct buf extensions; /* those that stay true when entries change their flags */
    struct slice link;     /* of a split index, until git_index_join() */
    bool is_sparse;        /* some entries stand for whole folders */
};

void git_index_free(struct git_index *index);
#define AUTO_GIT_INDEX CLEANUP(git_index_free)

/* The size of object ids in a repository with these settings (git/config.h). */
size_t git_hash_bytes(const json_t *settings);

/* False for anything that git might read otherwise than we do. `ret` is to be freed even then. */
bool git_index_parse(struct slice bytes, size_t hash_bytes, struct git_index *ret);
/* The name of the file that holds the rest of a split index, or null if there is none. */
char *git_index_shared_name(const struct git_index *index);
/* Makes a split index whole, with the contents of that file. It then borrows from those too. */
bool git_index_join(struct git_index *index, struct slice shared);
/* For an index that is whole. */
void git_index_write(const struct git_index *index, struct buf *out);

/* Git checks a path when it is added, and later writes to it unchecked, even to ".git/config" or "../x". */
bool git_index_has_safe_paths(const struct git_index *index);

/*
 * Git looks for a table of offsets at a fixed distance from the end, even within another extension. Its threads then
 * start to read wherever that says, and could find entries that we have not seen.
 */
bool git_index_has_offsets(struct slice bytes, size_t hash_bytes);
/* Without parsing. If false, no entry has been through git_entry_fence(). */
bool git_index_may_have_fences(struct slice bytes);

static inline const char *git_entry_path(const struct git_index *index, const struct git_entry *entry)
{
    return index->paths.data + entry->path;
}

/* Whether its object is a file of no bytes. */
bool git_entry_is_empty(const struct git_index *index, const struct git_entry *entry);

static inline bool git_entry_is_submodule(const struct git_entry *entry)
{
    return (entry->mode & 0170000) == 0160000;
}

/*
 * `git status` runs git in the folder of each submodule, unless its entry is assumed to be unchanged. These set and
 * clear that flag, and return whether they changed the entry. One that the user has set is left alone.
 */
bool git_entry_fence(struct git_entry *entry);
bool git_entry_unfence(struct git_entry *entry);
