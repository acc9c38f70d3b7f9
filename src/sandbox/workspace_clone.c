#include "sandbox/workspace_clone.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/text.h"
#include "sandbox/workspace.h"

enum {
    OUTPUT_LIMIT = 16 << 20,
    QUESTION_TIMEOUT_MS = 20000,
};

#define ARGV(...) ((const char *const[]){ __VA_ARGS__, NULL })
/* These variables, which a hook of the user's would have set, override -C. */
#define GIT(folder, ...)                                                                                               \
    ARGV("env", "-uGIT_DIR", "-uGIT_WORK_TREE", "-uGIT_INDEX_FILE", "git", "-C", folder, __VA_ARGS__)

/* What the program says on standard error may be the sandbox's words, so it is made printable. */
static int run(const char *const *argv, struct capture capture, struct error *err)
{
    AUTO_BUF struct buf unused = { 0 }, errors = { 0 };
    capture.output = capture.output ?: &unused;
    capture.errors = &errors;
    capture.limit = OUTPUT_LIMIT;
    int status = spawn_capture(argv, &capture, err);
    struct slice said = slice_trim(buf_slice(&errors));
    AUTO_FREE char *printable = text_printable_lines(buf_str(&errors));
    if (status <= 0)
        fputs(printable, stderr);
    return status > 0 ? error_set(err, -EIO, "status %d: %.*s", status, SLICE_ARGS(said)) : status;
}

int clone_check_request(const json_t *settings, struct error *err)
{
    if (!json_get_bool(settings, "clone"))
        return 0;
    const json_t *first = json_array_get(json_object_get(settings, "workspaces"), 0);
    AUTO_FREE char *dot_git = path_join(json_get_text(first, "path"), ".git");
    if (!first || access(dot_git, F_OK) < 0)
        return error_set(err, -EINVAL, "--clone needs the top folder of a git repository as the first workspace");
    if (json_get_bool(first, "readOnly"))
        return error_set(err, -EINVAL, "--clone never changes the first workspace; drop its :ro");
    if (json_get_bool(settings, "ephemeral"))
        return error_set(err, -EINVAL, "--rm would remove the clone before its commits are fetched; drop --rm");
    return 0;
}

char *clone_path(const struct sandbox *sandbox)
{
    if (!json_get_bool(sandbox->settings, "clone"))
        return NULL;
    AUTO_FREE char *given = dir_path(DIR_DATA), *data = path_resolve(given);
    return xasprintf("%s/sandboxes/%s/clone", data, sandbox->id);
}

/* --no-local, because a hard link would let the sandbox change the original's objects. */
int clone_make(const struct sandbox *sandbox, struct error *err)
{
    AUTO_FREE char *path = clone_path(sandbox);
    if (!path)
        return 0;
    const char *original = workspaces_first(sandbox->settings);
    int r = run(GIT("/", "clone", "--quiet", "--no-local", "--template=", "--origin=host", "--", original, path),
                (struct capture){ 0 }, err);
    /* Inside, the original's path leads to the clone itself. */
    if (r >= 0)
        r = run(GIT(path, "config", "--remove-section", "remote.host"), (struct capture){ 0 }, err);
    return r < 0 ? error_wrap(err, r, "git cannot clone %s", original) : 0;
}

int clone_check_fetched(const struct sandbox *sandbox, struct error *err)
{
    static const char question[] =
        "set -e; stash=$(git stash list); test -z \"$stash\" || echo changed; git rev-parse --branches; "
        "trees=$(git worktree list --porcelain); printf '%s\\n' \"$trees\" | while read -r key tree; do "
        "test \"$key\" = worktree && test -d \"$tree\" || continue; "
        "changes=$(git -C \"$tree\" status --porcelain -unormal); test -z \"$changes\" || echo changed; "
        "git -C \"$tree\" rev-parse -q --verify HEAD || true; done";
    if (!json_get_bool(sandbox->settings, "clone"))
        return 0;
    const char *name = sandbox->name, *original = workspaces_first(sandbox->settings);
    AUTO_FREE char *kitbox = dir_program("kitbox");
    AUTO_BUF struct buf tips = { 0 }, missing = { 0 };
    int r = run(ARGV(kitbox, "exec", "--workdir", original, sandbox->id, "sh", "-c", question),
                (struct capture){ .output = &tips, .timeout_ms = QUESTION_TIMEOUT_MS }, err);
    if (r < 0)
        return error_wrap(err, r,
                          "cannot tell whether the clone of sandbox '%s' holds work ('kitbox rm -f %s' "
                          "discards it)",
                          name, name);
    if (strspn(buf_str(&tips), "0123456789abcdef\n") != tips.len)
        return error_refuse(err,
                            "the clone of sandbox '%s' has uncommitted or stashed changes; commit them and run "
                            "'kitbox fetch %s', or discard them with 'kitbox rm -f %s'",
                            name, name, name);

    r = run(GIT(original, "rev-list", "--max-count=1", "--stdin", "--not", "--all"),
            (struct capture){ .input = buf_slice(&tips), .output = &missing }, err);
    if (r < 0 || missing.len > 0)
        return error_refuse(err,
                            "the clone of sandbox '%s' has commits that %s lacks; run 'kitbox fetch %s', or "
                            "discard them with 'kitbox rm -f %s'",
                            name, original, name, name);
    return 0;
}

/* To the host's git the clone is a remote like any other, whose server runs in the sandbox. */
int clone_fetch(const struct sandbox *sandbox, struct error *err)
{
    if (!json_get_bool(sandbox->settings, "clone"))
        return error_set(err, -EINVAL, "sandbox '%s' was made without --clone, so its commits are in its workspace",
                         sandbox->name);
    const char *original = workspaces_first(sandbox->settings);
    AUTO_FREE char *kitbox = dir_program("kitbox"), *data = dir_path(DIR_DATA);
    /* Git gives the command to a shell, in another folder. */
    setenv("KITBOX_PROGRAM", kitbox, true);
    if (*(getenv("KITBOX_HOME") ?: ""))
        setenv("KITBOX_HOME", data, true);
    AUTO_FREE char *server = xasprintf("--upload-pack=\"$KITBOX_PROGRAM\" exec -i %s git upload-pack", sandbox->id);
    AUTO_FREE char *branches = xasprintf("+refs/heads/*:refs/remotes/sandbox-%s/*", sandbox->name);
    AUTO_FREE char *head = xasprintf("+HEAD:refs/remotes/sandbox-%s/HEAD", sandbox->name);
    int r = run(GIT(original, "-c", "fetch.fsckObjects=true", "fetch", "--no-tags", "--no-prune",
                    "--no-recurse-submodules", server, original, branches, head),
                (struct capture){ 0 }, err);
    return r < 0 ? error_wrap(err, r, "git cannot fetch from sandbox '%s'", sandbox->name) : 0;
}
