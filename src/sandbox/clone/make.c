#include "sandbox/clone/make.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "sandbox/clone/command.h"
#include "sandbox/clone/git.h"
#include "sandbox/clone/lfs.h"
#include "store/paths.h"
#include "workspace/workspace.h"

enum {
    LFS_TIMEOUT_S = 600
};

int clone_check_request(const struct settings *settings, struct error *err)
{
    if (!settings->clone)
        return 0;
    const char *first = workspaces_first(settings);
    AUTO_FREE char *dot_git = path_join(first ?: "", ".git");
    if (!first || access(dot_git, F_OK) < 0)
        return error_set(err, -EINVAL, "--clone needs the top folder of a git repository as the first workspace");
    if (settings->workspaces.items[0].read_only)
        return error_set(err, -EINVAL, "--clone never changes the first workspace; drop its :ro");
    if (settings->ephemeral)
        return error_set(err, -EINVAL, "--rm would remove the clone before its commits are fetched; drop --rm");
    return 0;
}

static int run(const char *const *argv, struct error *err)
{
    return clone_run(argv, (struct capture){ 0 }, err);
}

/* --no-local, because a hard link would let the sandbox change the original's objects. */
static int clone_history(const char *original, const char *clone, const char *commit, struct error *err)
{
    int r = run(GIT("/", "clone", "--quiet", "--no-local", "--template=", "--origin=host", "--no-recurse-submodules",
                    commit ? "--no-checkout" : "--checkout", "--", original, clone),
                err);
    if (r < 0)
        return r;
    if (commit) {
        /* The commit that a superproject names is often on none of the submodule's own branches. */
        r = run(
            GIT(clone, "fetch", "--quiet", "--no-tags", "--update-shallow", "--no-write-fetch-head", "host", commit),
            err);
        if (r < 0)
            return r;
        r = run(GIT(clone, "checkout", "--quiet", "--detach", commit), err);
        if (r < 0)
            return r;
    }
    /* The remote would be of no use: in the sandbox, the original's path leads to the clone itself. */
    return run(GIT(clone, "config", "--remove-section", "remote.host"), err);
}

static int complete_clone(const char *original, const char *clone, bool *has_lfs, struct error *err);

static int empty_folder(const char *path, struct error *err)
{
    int r = remove_tree_at(AT_FDCWD, path);
    if (r == 0)
        r = make_dirs(path, 0777);
    if (r < 0)
        return error_code(err, r, "cannot empty %s", path);
    return 0;
}

/* A submodule that cannot be cloned is left as git leaves one that is not checked out: an empty folder. */
static int clone_submodule(const char *original, const char *clone, const json_t *submodule, bool *has_lfs,
                           struct error *err)
{
    const char *path = json_get_text(submodule, "path");
    AUTO_FREE char *from = path_join(original, path), *to = path_join(clone, path);
    AUTO_FREE char *entry = xasprintf("HEAD:%s", path);
    AUTO_FREE char *commit = clone_read_line(GIT(clone, "rev-parse", "--quiet", "--verify", entry));
    /* .gitmodules may name what is no submodule, or a path that leads through a committed link. */
    AUTO_CLOSE int folder = open_without_links(to, O_RDONLY | O_DIRECTORY);
    AUTO_STRV struct strv files = { 0 };
    if (!commit || folder < 0 || list_dir_at(folder, ".", &files) < 0 || files.len > 0)
        return 0;
    if (!json_get_bool(submodule, "checkedOut")) {
        notice("the submodule %s is not checked out on this host, so it is empty in the clone too", from);
        return 0;
    }
    AUTO_ERROR struct error problem = { 0 };
    if (clone_history(from, to, commit, &problem) < 0) {
        notice("the submodule %s is empty in the clone, since git cannot check out %.12s of it: %s", from, commit,
               problem.message);
        return empty_folder(to, err);
    }
    AUTO_FREE char *active = xasprintf("submodule.%s.active", json_get_text(submodule, "name"));
    int r = run(GIT(clone, "config", active, "true"), err);
    if (r < 0)
        return r;
    return complete_clone(from, to, has_lfs, err);
}

/* Adds what `git clone` leaves out. All of it comes from the original, and nothing from the network. */
static int complete_clone(const char *original, const char *clone, bool *has_lfs, struct error *err)
{
    int provided = clone_lfs_provide(original, clone, err);
    if (provided < 0)
        return provided;
    if (provided)
        *has_lfs = true;
    AUTO_JSON json_t *submodules = clone_list_submodules(clone, original);
    JSON_EACH(submodule, submodules) {
        int r = clone_submodule(original, clone, submodule, has_lfs, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Git expects a submodule's repository inside the superproject's. It reports each move, which is of no interest. */
static int absorb_submodules(const char *clone, struct error *err)
{
    AUTO_FREE char *list = path_join(clone, ".gitmodules");
    if (access(list, F_OK) < 0)
        return 0;
    AUTO_BUF struct buf chatter = { 0 };
    return clone_run(GIT(clone, "submodule", "absorbgitdirs"), (struct capture){ .errors = &chatter }, err);
}

static int clone_everything(const char *original, const char *clone, bool *has_lfs, struct error *err)
{
    int r = clone_history(original, clone, NULL, err);
    if (r < 0)
        return r;
    r = complete_clone(original, clone, has_lfs, err);
    if (r < 0)
        return r;
    return absorb_submodules(clone, err);
}

static char *lfs_mark_of(const struct sandbox *sandbox)
{
    AUTO_FREE char *relative = path_of_sandbox_file(sandbox->id, CLONE_HAS_LFS_FILE);
    return path_in_data(relative);
}

int clone_make(const struct sandbox *sandbox, struct error *err)
{
    AUTO_FREE char *path = clone_path(sandbox);
    if (!path)
        return 0;
    const char *original = workspaces_first(&sandbox->settings);
    bool has_lfs = false;
    int r = clone_everything(original, path, &has_lfs, err);
    if (r < 0)
        return error_wrap(err, r, "git cannot clone %s", original);
    if (!has_lfs)
        return 0;
    AUTO_FREE char *mark = lfs_mark_of(sandbox);
    r = replace_file_at(AT_FDCWD, mark, slice_of(""), 0600, false);
    if (r < 0)
        return error_code(err, r, "cannot write %s", mark);
    return 0;
}

/*
 * The clone is made with LFS pointers in its files, and the sandbox's git-lfs replaces them. If the host did that for a
 * sandbox without git-lfs, each such file would look changed there, and would be committed whole.
 */
void clone_check_out_lfs(const struct sandbox *sandbox)
{
    static const char script[] = "set -e; git lfs version; each='git lfs install --local && git lfs checkout'; "
                                 "sh -c \"$each\"; git submodule --quiet foreach --recursive \"$each\"";
    if (!sandbox->settings.clone)
        return;
    AUTO_FREE char *mark = lfs_mark_of(sandbox);
    if (unlink(mark) < 0)
        return;
    AUTO_ERROR struct error err = { 0 };
    if (clone_run_script(sandbox, script, LFS_TIMEOUT_S, NULL, &err) < 0)
        notice("the clone has its LFS content, but its files are still pointers. Install git-lfs in the sandbox, and "
               "run 'git lfs install && git lfs checkout' there (%.*s)",
               (int)strcspn(err.message, "\n"), err.message);
}
