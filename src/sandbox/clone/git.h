/* Running git for --clone: the host's on the user's repositories, and the sandbox's on the clone. */
#pragma once

#include "base/process.h"
#include "store/record.h"

#define ARGV(...) ((const char *const[]){ __VA_ARGS__, NULL })
/* These variables, which a hook of the user's would have set, override -C. */
#define GIT(folder, ...)                                                                                               \
    ARGV("env", "-uGIT_DIR", "-uGIT_WORK_TREE", "-uGIT_INDEX_FILE", "-uGIT_COMMON_DIR", "-uGIT_OBJECT_DIRECTORY",      \
         "GIT_LFS_SKIP_SMUDGE=1", "git", "-C", folder, __VA_ARGS__)

/* Any status but 0 is an error. Standard error, unless it is captured, is passed on in printable form. */
int clone_run(const char *const *argv, struct capture capture, struct error *err);
/* The line that the program prints, or null if it fails. */
char *clone_read_line(const char *const *argv);
/* The folder that holds the objects and refs of the host's `repository`, or null. */
char *clone_common_dir(const char *repository);

/* The command that runs a shell script at the top of the clone. Words that are added become its arguments. */
void clone_script_command(const struct sandbox *sandbox, const char *script, struct strv *argv);

/*
 * The submodules that HEAD of `repository` names, as [{name, path, checkedOut}]. The last tells whether the host has one
 * at that path below `original`.
 */
json_t *clone_list_submodules(const char *repository, const char *original);
