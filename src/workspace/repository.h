/* What the host's git would read for one repository, found without running git. */
#pragma once

#include "git/index.h"

struct repository {
    char *git_folder;
    char *common;    /* has the config and the hooks; for a linked worktree it is another folder */
    char *work_tree; /* null for a bare one */
    size_t hash_bytes;
    /* As git would open them: they may be missing, or lead through links. */
    struct strv hook_folders;
    struct strv configs;
    struct strv programs; /* that a setting names, such as a filter's script */
    struct strv identity; /* those of user.name and the like that are set outside its own config */
};

void repository_free(struct repository *repository);
#define AUTO_REPOSITORY CLEANUP(repository_free)

/* It reads the user's and the system's config too. What cannot be read is passed over. */
void repository_read(const char *git_folder, const char *work_tree, struct repository *ret);
/* The real git folder behind a `.git` of any type, or null. */
char *repository_behind(const char *dot_git);

/* An index, whole, with the bytes from which it borrows. */
struct repository_index {
    struct git_index index;
    struct buf bytes, shared;
};

void repository_index_free(struct repository_index *index);
#define AUTO_REPOSITORY_INDEX CLEANUP(repository_index_free)
/* `wanted` may be null. If it turns the bytes down, the result is -ENODATA. For what is no index it is -EBADMSG. */
int repository_read_index(const struct repository *repository, bool (*wanted)(struct slice bytes),
                          struct repository_index *ret);

/* The names under which git runs a hook. It ends with a null. */
extern const char *const repository_hook_names[];
