/*
 * What the sandbox may do at each path. A bind mount falls off when the host renames over it, and cannot forbid a name
 * that does not exist yet. So everything is decided by name, anew at each use. Paths are the host's, and absolute. No I/O.
 */
#pragma once

#include "git/control.h"
#include "guard/plan.h"

enum zone {
    ZONE_PLAIN,    /* the host's file, as without a guard */
    ZONE_DATA,     /* the same in a git folder, where links could lead the host's git to write elsewhere */
    ZONE_KEPT,     /* the sandbox sees the host's file until it changes it, and from then on a copy of its own */
    ZONE_FILTERED, /* it writes a draft, and the host gets the harmless form of that */
    ZONE_LOCK,     /* the draft for a filtered file. The host has an empty file there, which keeps its git out */
};

struct verdict {
    enum zone zone;
    bool hidden;
    bool read_only; /* also if hidden */
    bool pinned;
    bool served;  /* the sandbox has its work tree here through the guard */
    bool pointer; /* a `.git` file */
    bool guards_git;
    bool is_excludes; /* info/exclude, while something is hidden (excludes.h) */
    enum git_kind kind;
    const char *in_git; /* the end of the path, relative to its git folder; null outside one */
};

void policy_load(const struct guard_plan *plan, const char *source, bool ignores_case);
struct verdict policy_judge(const char *path, bool is_folder);

/* Whether the host's git needs this path, or else it looks for another repository or loses the user's settings. */
bool policy_is_vital(const char *path, const struct verdict *verdict);
/* Returns a negative errno if a folder with this new name would have other paths hidden in it. */
int policy_check_move(const char *from, const char *to);
/* Whether a link here could make the host put a file that is to be hidden somewhere else. */
bool policy_leads_to_hidden(const char *path);
bool policy_hides_anything(void);
bool policy_is_hidden(const char *path);
/* Appends patterns, as in .gitignore, for what is hidden in the work trees of this repository. */
void policy_list_hidden(const char *git_folder, struct strv *patterns);

/* Null for a bare repository. */
char *policy_work_tree(const char *git_folder);
/* Whether the user's git has this setting from outside the repository, so that one within would replace it. */
bool policy_is_users_setting(const char *name);
bool policy_is_git_folder(const char *path);
bool policy_guards_submodule(const char *folder);

/* A git folder that the sandbox has made holds nothing of the user's. */
void policy_note_made(const char *folder, bool exists);
bool policy_was_made(const char *folder);
