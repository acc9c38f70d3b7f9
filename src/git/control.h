/*
 * What each name in a git folder is to git, and which of them can make it run a program or push elsewhere. Paths are
 * relative to the git folder, and the same names count below modules/ and worktrees/. No I/O.
 */
#pragma once

#include "base/buf.h"

/* What kitbox appends to the name of a file that it has put out of git's reach. A number may follow. */
#define GIT_DISARMED_SUFFIX ".disarmed"

enum git_kind {
    GIT_UNKNOWN, /* git on the host can do without it */
    GIT_DATA,    /* refs, objects, messages and the like, and the folders that hold such things */
    GIT_HEAD,    /* data, but without a valid one git looks for a repository elsewhere */
    GIT_INDEX,   /* data, but it can lead git into another repository */
    /* The rest are control files. */
    GIT_CONFIG,
    GIT_ORDERS,  /* harmless or not by its contents, as the todo list of a rebase is */
    GIT_PROGRAM, /* never harmless, as a hook */
};

struct git_name {
    enum git_kind kind;
    bool is_lock;  /* git writes it, and then renames it to the same name without ".lock". `kind` is that file's */
    size_t offset; /* where the part within the innermost git folder begins */
};

struct git_name git_classify(const char *path, bool is_folder);

/* For anything but a folder. A link at such a path is never harmless. */
bool git_is_control_file(const char *path);

/*
 * Appends the harmless form of a file's contents, or returns false if it has none. What is harmless already stays the
 * same byte for byte, as does any file that is neither a control file nor a HEAD. A config is judged as that of a
 * repository that the sandbox has made: it keeps the plain `url` of a remote, but no `pushurl` or `insteadOf`.
 */
bool git_harmless_form(const char *path, struct slice contents, struct buf *out);
