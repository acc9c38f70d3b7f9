/* Running git for --clone: the host's, on the user's repositories. command.h runs the sandbox's on the clone. */
#pragma once

#include "base/process.h"
#include "store/record.h"

enum {
    CLONE_OUTPUT_LIMIT = 16 << 20, /* bytes that are kept of a program's output, and again of its errors */
};

#define ARGV(...) ((const char *const[]){ __VA_ARGS__, NULL })
/* When kitbox is run from one of the user's git hooks, these variables are set, and git would obey them and not -C. */
#define GIT_WORDS(folder, ...)                                                                                         \
    "env", "-uGIT_DIR", "-uGIT_WORK_TREE", "-uGIT_INDEX_FILE", "-uGIT_COMMON_DIR", "-uGIT_OBJECT_DIRECTORY",           \
        "GIT_LFS_SKIP_SMUDGE=1", "git", "-C", folder, __VA_ARGS__
#define GIT(folder, ...) ARGV(GIT_WORDS(folder, __VA_ARGS__))

/* Shows what a program wrote to its standard error, in printable form. */
void clone_show_errors(const struct buf *errors);
/* For a program that has ended. Any status but 0 is an error that quotes `errors`; otherwise those are shown. */
int clone_conclude(int status, const struct buf *errors, struct error *err);
/* Runs a program on the host, and concludes likewise. Errors that `capture` takes are not shown. */
int clone_run(const char *const *argv, struct capture capture, struct error *err);
/* The line that the program prints, or null if it fails. */
char *clone_read_line(const char *const *argv);
/* The folder that holds the objects and refs of the host's `repository`, or null. */
char *clone_common_dir(const char *repository);

/*
 * The submodules that HEAD of `repository` names, as [{name, path, checkedOut}]. The last tells whether the host has one
 * at that path below `original`.
 */
json_t *clone_list_submodules(const char *repository, const char *original);
