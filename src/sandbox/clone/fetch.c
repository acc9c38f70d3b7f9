#include "sandbox/clone/fetch.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "sandbox/clone/command.h"
#include "sandbox/clone/contents.h"
#include "sandbox/clone/git.h"
#include "sandbox/clone/lfs.h"
#include "sandbox/clone/make.h"
#include "sandbox/clone/original.h"
#include "sandbox/clone/refs.h"
#include "store/paths.h"
#include "workspace/workspace.h"

enum {
    NAMES_SHOWN = 10,
};

static const struct leftover {
    const char *kind, *title;
    const char *remedy; /* null for what is not work */
} leftovers[] = {
    { "changed", "uncommitted changes", "commit them and fetch" },
    { "stash", "stashes", "commit or drop them" },
    { "broken", "files whose .git is gone or damaged", "copy them out with 'kitbox cp'" },
    { "unreadable", "folders that git cannot read", "make them readable, or delete them" },
    { "unchecked", "work trees in which 'git status' fails", "mend that, or copy the files out with 'kitbox cp'" },
    { "annexed", "git-annex's content", "copy it out with 'kitbox cp', and delete it" },
    { "ignored", "ignored files", NULL },
};

/* "a, b and 7 more", or null if there is none of this kind. */
static char *name_leftovers(const json_t *found, const char *kind)
{
    AUTO_BUF struct buf names = { 0 };
    size_t count = 0;
    JSON_EACH(item, found)
        if (streq(json_get_str(item, "kind"), kind) && ++count <= NAMES_SHOWN)
            buf_printf(&names, "%s%.200s", count > 1 ? ", " : "", json_get_text(item, "text"));
    if (count > NAMES_SHOWN)
        buf_printf(&names, " and %zu more", count - NAMES_SHOWN);
    return count > 0 ? buf_take(&names) : NULL;
}

static int fetch_repository(const struct sandbox *sandbox, const json_t *targets, const json_t *repository,
                            struct error *err)
{
    AUTO_CLONE_TARGET struct clone_target target = { 0 };
    int r = clone_find_target(sandbox, targets, repository, &target, err);
    if (r < 0)
        return r;
    r = clone_refs_fetch(sandbox, repository, &target, err);
    /* The LFS objects are fetched after a failure too, since some of the refs that need them may have arrived. */
    AUTO_ERROR struct error second = { 0 };
    int objects = clone_lfs_fetch(sandbox, repository, target.path, r < 0 ? &second : err);
    if (objects > 0)
        notice("fetched %d LFS object%s for %s", objects, objects == 1 ? "" : "s", target.path);
    if (second.message)
        error_print(&second);
    if (r < 0)
        return r;
    return MIN(objects, 0);
}

int clone_fetch(const struct sandbox *sandbox, struct error *err)
{
    if (!sandbox->settings.clone)
        return error_set(err, -EINVAL, "sandbox '%s' was made without --clone, so its commits are in its workspace",
                         sandbox->name);
    AUTO_JSON json_t *contents = NULL;
    AUTO_FREE char *original = NULL;
    int r = clone_find_original(sandbox, &original, err);
    if (r < 0)
        return r;
    r = clone_contents_ask(sandbox, workspaces_first(&sandbox->settings), &contents, err);
    if (r < 0)
        return error_wrap(err, r, "cannot read the clone of sandbox '%s'", sandbox->name);

    AUTO_JSON json_t *targets = clone_list_targets(original);
    const json_t *repositories = json_object_get(contents, "repositories");
    bool whole = json_array_size(repositories) > 0;
    JSON_EACH(repository, repositories) {
        AUTO_ERROR struct error problem = { 0 };
        if (fetch_repository(sandbox, targets, repository, &problem) >= 0)
            continue;
        error_prepend(&problem, "in the repository at %.200s", json_get_text(repository, "label"));
        error_print(&problem);
        whole = false;
    }
    TABLE_EACH(row, leftovers) {
        AUTO_FREE char *names = name_leftovers(json_object_get(contents, "leftovers"), row->kind);
        if (names)
            notice("left in the sandbox: %s (%s); %s", row->title, names, row->remedy ?: "'kitbox rm' discards these");
    }
    if (!whole)
        return error_set(err, -EIO, "not all could be fetched from sandbox '%s'", sandbox->name);
    return 0;
}

static void add_leftovers(const json_t *found, struct buf *losses)
{
    TABLE_EACH(row, leftovers) {
        AUTO_FREE char *names = row->remedy ? name_leftovers(found, row->kind) : NULL;
        if (names)
            buf_printf(losses, "\n  %s (%s): %s", row->title, names, row->remedy);
    }
}

static int add_unfetched(const struct sandbox *sandbox, const json_t *repositories, struct buf *losses,
                         struct error *err)
{
    AUTO_FREE char *original = clone_guess_original(sandbox);
    AUTO_FREE char *dot_git = path_join(original, ".git");
    if (json_array_size(repositories) > 0 && access(dot_git, F_OK) < 0) {
        buf_printf(losses,
                   "\n  its commits, since %s holds no repository now: run 'kitbox fetch %s' where that has gone",
                   original, sandbox->name);
        return 0;
    }
    AUTO_JSON json_t *targets = clone_list_targets(original);
    JSON_EACH(repository, repositories) {
        AUTO_CLONE_TARGET struct clone_target target = { 0 };
        int r = clone_find_target(sandbox, targets, repository, &target, err);
        if (r < 0)
            return r;
        AUTO_STRV struct strv objects = { 0 };
        clone_lfs_list_missing(repository, target.path, &objects);
        const char *label = json_get_text(repository, "label");
        const char *what = NULL;
        if (!clone_refs_are_fetched(sandbox, repository, &target))
            what = "commits or tags";
        else if (objects.len > 0)
            what = "LFS content";
        if (what)
            buf_printf(losses, "\n  %s in %.200s that the host lacks: run 'kitbox fetch %s'", what,
                       streq(label, ".") ? "the clone" : label, sandbox->name);
    }
    return 0;
}

/* For a sandbox whose settings cannot all be read, only its folder tells. */
static int check_damaged(const struct sandbox *sandbox, struct error *err)
{
    AUTO_FREE char *path = path_of_clone(sandbox);
    if (access(path, F_OK) < 0)
        return 0;
    if (sandbox->settings_are_partial)
        return error_refuse(err,
                            "sandbox '%s' has a setting from a newer kitbox, so it cannot be asked what its clone "
                            "holds. Upgrade kitbox, or discard the clone with 'kitbox rm -f %s'",
                            sandbox->name, sandbox->name);
    return error_refuse(err,
                        "the record of sandbox '%s' is damaged, so it cannot be asked what its clone holds. Copy what "
                        "you need from %s, without running git there, and then use 'kitbox rm -f %s'",
                        sandbox->name, path, sandbox->name);
}

int clone_check_fetched(const struct sandbox *sandbox, struct error *err)
{
    if (sandbox->settings_are_lost || sandbox->settings_are_partial)
        return check_damaged(sandbox, err);
    if (!sandbox->settings.clone)
        return 0;
    const char *name = sandbox->name;
    AUTO_JSON json_t *contents = NULL;
    AUTO_BUF struct buf losses = { 0 };
    int r = clone_contents_ask(sandbox, workspaces_first(&sandbox->settings), &contents, err);
    if (r >= 0)
        r = add_unfetched(sandbox, json_object_get(contents, "repositories"), &losses, err);
    if (r < 0)
        return error_wrap(err, r,
                          "cannot tell whether the clone of sandbox '%s' holds work ('kitbox rm -f %s' discards it)",
                          name, name);
    add_leftovers(json_object_get(contents, "leftovers"), &losses);
    if (losses.len == 0)
        return 0;
    return error_refuse(err, "the clone of sandbox '%s' holds work that only 'kitbox rm -f %s' discards:%s", name, name,
                        buf_str(&losses));
}

static bool outlasts_root(const struct sandbox *sandbox, const char *path)
{
    const char *second_place = json_get_str(json_object_get(sandbox->plan, "env"), "WORKSPACE_DIR");
    return workspaces_hold(&sandbox->settings, path) || (second_place && path_is_within(path, second_place));
}

/*
 * Asking a sandbox means starting it, but users recreate one precisely when it does not start. So it is asked only if its
 * .git shows linked worktrees or submodules, through which alone work can lie outside the clone's folder.
 */
static bool may_reach_into_root(const char *clone)
{
    AUTO_FREE char *path = path_join(clone, ".git");
    AUTO_CLOSE int git_dir = open_without_links(path, O_PATH | O_DIRECTORY);
    if (git_dir < 0)
        return git_dir != -ENOENT;
    return faccessat(git_dir, "worktrees", F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
           faccessat(git_dir, "modules", F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

int clone_check_root(const struct sandbox *sandbox, struct error *err)
{
    AUTO_FREE char *clone = clone_path(sandbox);
    if (!clone || !may_reach_into_root(clone))
        return 0;
    AUTO_JSON json_t *contents = NULL, *files = json_array(), *repositories = json_array();
    AUTO_BUF struct buf losses = { 0 };
    int r = clone_contents_ask(sandbox, workspaces_first(&sandbox->settings), &contents, err);
    JSON_EACH(item, json_object_get(contents, "leftovers"))
        if (!outlasts_root(sandbox, json_get_text(item, "tree")))
            json_array_append(files, item);
    JSON_EACH(repository, json_object_get(contents, "repositories"))
        if (!outlasts_root(sandbox, json_get_text(repository, "gitDir")))
            json_array_append(repositories, repository);
    if (r >= 0)
        r = add_unfetched(sandbox, repositories, &losses, err);
    if (r < 0)
        return error_wrap(err, r, "cannot tell whether the clone of sandbox '%s' has work in its root (-f discards it)",
                          sandbox->name);
    add_leftovers(files, &losses);
    if (losses.len == 0)
        return 0;
    return error_refuse(err, "the clone of sandbox '%s' has work in the sandbox's root, which only -f discards:%s",
                        sandbox->name, buf_str(&losses));
}

int clone_list_work_in_root(const struct sandbox *sandbox, const char *folder, struct buf *losses, struct error *err)
{
    AUTO_JSON json_t *contents = NULL, *files = json_array();
    int r = clone_contents_ask(sandbox, folder, &contents, err);
    if (r < 0)
        return r;
    JSON_EACH(item, json_object_get(contents, "leftovers"))
        if (!workspaces_hold_inside(sandbox, json_get_text(item, "tree")))
            json_array_append(files, item);
    add_leftovers(files, losses);
    JSON_EACH(repository, json_object_get(contents, "repositories")) {
        const char *git_dir = json_get_text(repository, "gitDir");
        if (!workspaces_hold_inside(sandbox, git_dir))
            buf_printf(losses, "\n  the repository %.200s: move it into the workspace", git_dir);
    }
    return 0;
}
