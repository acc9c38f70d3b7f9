#include "sandbox/apply/run.h"

#include <libgen.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/fs.h"

enum {
    OUTPUT_LIMIT = 1 << 30,
    ERRORS_SHOWN = 2000,
};

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (after_prefix(text, *prefixes))
            return true;
    return false;
}

/* When kitbox is run from one of the user's git hooks, git's own variables name another repository or index. */
static bool is_passed_on(const char *variable, bool is_stage)
{
    if (is_stage)
        return starts_with_any(variable, ARGV("PATH=", "LD_LIBRARY_PATH="));
    return !after_prefix(variable, "GIT_") ||
           starts_with_any(variable, ARGV("GIT_AUTHOR_", "GIT_COMMITTER_",
                                          "GIT_CONFIG_GLOBAL=", "GIT_CONFIG_SYSTEM=", "GIT_CONFIG_NOSYSTEM="));
}

static void add_words(struct strv *list, const char *const *words)
{
    for (; *words; words++)
        strv_add(list, *words);
}

static void make_environment(bool is_stage, struct strv *env)
{
    add_words(env, ARGV("GIT_NO_REPLACE_OBJECTS=1", "GIT_NO_LAZY_FETCH=1", "GIT_ALLOW_PROTOCOL=none", "KITBOX_EMPTY="));
    if (is_stage)
        add_words(env, ARGV("GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1"));
    for (const char *const *variable = env_all(); *variable; variable++)
        if (is_passed_on(*variable, is_stage))
            strv_add(env, *variable);
}

/* Root must neither obey another user's settings nor leave its own files in their repository. */
static void act_as_owner(const char *git_dir, struct strv *argv)
{
    if (geteuid() != 0)
        return;
    AUTO_FREE char *copy = xstrdup(git_dir);
    struct stat st;
    if ((stat(git_dir, &st) < 0 && stat(dirname(copy), &st) < 0) || st.st_uid == 0)
        return;
    add_words(argv, ARGV("setpriv", "--clear-groups"));
    strv_add_owned(argv, xasprintf("--reuid=%u", st.st_uid));
    strv_add_owned(argv, xasprintf("--regid=%u", st.st_gid));
    add_words(argv, ARGV("env", "-uHOME", "-uXDG_CONFIG_HOME"));
}

static void make_arguments(struct git_place place, const char *const *words, const struct strv *options,
                           struct strv *argv)
{
    if (!place.is_stage)
        act_as_owner(place.git_dir, argv);
    add_words(argv, ARGV("git", "-C", place.work_tree ?: "/", "--git-dir", place.git_dir));
    /* The work tree that a submodule's settings name may be gone, and git would then refuse to start. */
    if (!place.is_stage && !streq(words[0], "init"))
        add_words(argv, ARGV("--work-tree", place.work_tree ?: "/"));
    add_words(argv, ARGV("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor="));
    add_words(argv, ARGV("-c", place.is_stage ? "core.fsync=none" : "core.fsync=all"));
    if (options)
        STRV_EACH(option, options)
            strv_add(argv, option);
    add_words(argv, words);
}

static int read_back(int file, size_t limit, struct buf *out)
{
    return lseek(file, 0, SEEK_SET) < 0 ? negative_errno() : read_all(file, limit, out);
}

/*
 * git writes to files and not to pipes, and in the user's repositories it has a session of its own. So it finishes its one
 * step even if kitbox is killed with its process group, and leaves no lock file.
 */
int git_run(struct git_place place, const char *const *words, struct git_call call, struct error *err)
{
    AUTO_CLOSE int input = make_input_file(call.input);
    AUTO_CLOSE int output = memfd_create("output", MFD_CLOEXEC), errors = memfd_create("errors", MFD_CLOEXEC);
    if (input < 0 || output < 0 || errors < 0)
        return error_code(err, input < 0 ? input : negative_errno(), "cannot prepare to run git");
    AUTO_STRV struct strv argv = { 0 }, env = { 0 };
    make_arguments(place, words, call.options, &argv);
    make_environment(place.is_stage, &env);
    const int fds[] = { call.input_file ?: input, call.output_file ?: output, errors };
    struct spawn spawn = {
        .argv = (const char *const *)argv.items,
        .env = (const char *const *)env.items,
        .fds = fds,
        .fd_count = ARRAY_LEN(fds),
        .new_session = !place.is_stage,
    };
    pid_t pid;
    int r = spawn_process(&spawn, &pid, err);
    if (r < 0)
        return r;
    int status = spawn_wait(pid);
    if (status != 0 && !(status == 1 && call.status_is_answer)) {
        AUTO_BUF struct buf text = { 0 };
        read_back(errors, CLONE_OUTPUT_LIMIT, &text);
        struct slice said = slice_trim(buf_slice(&text));
        said.len = MIN(said.len, ERRORS_SHOWN);
        return error_set(err, -EIO, "git %s ended with status %d: %.*s", words[0], status, SLICE_ARGS(said));
    }
    r = call.output ? read_back(output, OUTPUT_LIMIT, call.output) : 0;
    return r < 0 ? error_code(err, r, "cannot read the output of git %s", words[0]) : status;
}

int git_run_for_line(struct git_place place, const char *const *words, struct slice input, char **ret,
                     struct error *err)
{
    AUTO_BUF struct buf output = { 0 };
    int r = git_run(place, words, (struct git_call){ .input = input, .output = &output }, err);
    if (r < 0)
        return r;
    *ret = xstrndup(buf_str(&output), output.len > 0 ? output.len - 1 : 0);
    return 0;
}

int git_list_filters_off(struct git_place place, struct strv *options, struct error *err)
{
    AUTO_BUF struct buf keys = { 0 };
    int r = git_run(place, ARGV("config", "-z", "--name-only", "--get-regexp", "^filter\\."),
                    (struct git_call){ .output = &keys, .status_is_answer = true }, err);
    if (r < 0)
        return r;
    /* Unlike -c, this option takes a key that has an "=" in it. */
    for (struct slice rest = buf_slice(&keys), key; slice_take_field(&rest, '\0', &key);)
        strv_add_owned(options, xasprintf("--config-env=%.*s=KITBOX_EMPTY", SLICE_ARGS(key)));
    return 0;
}
