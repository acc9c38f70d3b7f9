#include "sandbox/clone/make.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "sandbox/clone/git.h"
#include "sandbox/clone/lfs.h"
#include "workspace/workspace.h"

/* Beside the clone, from its making to its first start, if it has LFS objects. */
#define LFS_MARK "%s-has-lfs"

enum {
    LFS_TIMEOUT_MS = 600000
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
    /* The commit that a superproject names is often on none of the submodule's own branches. */
    if (r >= 0 && commit)
        r = run(
            GIT(clone, "fetch", "--quiet", "--no-tags", "--update-shallow", "--no-write-fetch-head", "host", commit),
            err);
    if (r >= 0 && commit)
        r = run(GIT(clone, "checkout", "--quiet", "--detach", commit), err);
    /* Inside, the original's path leads to the clone itself. */
    return r < 0 ? r : run(GIT(clone, "config", "--remove-section", "remote.host"), err);
}

static int furnish(const char *original, const char *clone, bool *has_lfs, struct error *err);

/* One that cannot be had is left as git leaves it: an empty folder. */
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
        int r = remove_tree_at(AT_FDCWD, to) ?: make_dirs(to, 0777);
        return r < 0 ? error_code(err, r, "cannot empty %s", to) : 0;
    }
    AUTO_FREE char *active = xasprintf("submodule.%s.active", json_get_text(submodule, "name"));
    int r = run(GIT(clone, "config", active, "true"), err);
    return r < 0 ? r : furnish(from, to, has_lfs, err);
}

/* Adds what `git clone` leaves out. All of it comes from the original, and nothing from the network. */
static int furnish(const char *original, const char *clone, bool *has_lfs, struct error *err)
{
    int r = clone_lfs_provide(original, clone, err);
    *has_lfs = *has_lfs || r > 0;
    AUTO_JSON json_t *submodules = clone_list_submodules(clone, original);
    JSON_EACH(submodule, submodules)
        if (r >= 0)
            r = clone_submodule(original, clone, submodule, has_lfs, err);
    return MIN(r, 0);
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

int clone_make(const struct sandbox *sandbox, struct error *err)
{
    AUTO_FREE char *path = clone_path(sandbox);
    if (!path)
        return 0;
    const char *original = workspaces_first(&sandbox->settings);
    bool has_lfs = false;
    int r = clone_history(original, path, NULL, err);
    if (r >= 0)
        r = furnish(original, path, &has_lfs, err);
    if (r >= 0)
        r = absorb_submodules(path, err);
    if (r < 0)
        return error_wrap(err, r, "git cannot clone %s", original);
    AUTO_FREE char *mark = xasprintf(LFS_MARK, path);
    r = has_lfs ? replace_file_at(AT_FDCWD, mark, slice_of(""), 0600, false) : 0;
    return r < 0 ? error_code(err, r, "cannot write %s", mark) : 0;
}

/* Without git-lfs in the sandbox, a file with its content would look changed, and be committed whole. */
void clone_check_out_lfs(const struct sandbox *sandbox)
{
    static const char script[] = "set -e; git lfs version; each='git lfs install --local && git lfs checkout'; "
                                 "sh -c \"$each\"; git submodule --quiet foreach --recursive \"$each\"";
    AUTO_FREE char *path = clone_path(sandbox), *mark = path ? xasprintf(LFS_MARK, path) : NULL;
    if (!mark || unlink(mark) < 0)
        return;
    AUTO_STRV struct strv argv = { 0 };
    AUTO_ERROR struct error err = { 0 };
    clone_script_command(sandbox, script, &argv);
    if (clone_run((const char *const *)argv.items, (struct capture){ .timeout_ms = LFS_TIMEOUT_MS }, &err) < 0)
        notice("the clone has its LFS content, but its files are still pointers. Install git-lfs in the sandbox, and "
               "run 'git lfs install && git lfs checkout' there (%.*s)",
               (int)strcspn(err.message, "\n"), err.message);
}
