/*
 * A folder keeps its workspace_identity() when it is renamed, but no call leads from that to its path. So the likely
 * places are tried. Where a fetch finds the project is stored, so that `rm` finds it too, from any folder.
 */
#include "sandbox/clone/original.h"

#include <libgen.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "sandbox/clone/command.h"
#include "sandbox/clone/git.h"
#include "store/paths.h"
#include "workspace/workspace.h"

enum {
    ROOTS_TIMEOUT_S = 300,
};

static bool is_original(const struct sandbox *sandbox, const char *folder)
{
    AUTO_FREE char *identity = workspace_identity(folder);
    return streq(identity, sandbox->settings.clone_origin);
}

static bool is_repository(const char *folder)
{
    AUTO_FREE char *dot_git = folder ? path_join(folder, ".git") : NULL;
    return dot_git && access(dot_git, F_OK) == 0;
}

static char *note_path(const struct sandbox *sandbox)
{
    AUTO_FREE char *relative = path_of_sandbox_file(sandbox->id, CLONE_MOVED_FILE);
    return path_in_data(relative);
}

static char *recall(const struct sandbox *sandbox)
{
    AUTO_FREE char *path = note_path(sandbox);
    AUTO_BUF struct buf folder = { 0 };
    return read_file_at(AT_FDCWD, path, PATH_MAX, &folder) < 0 ? NULL : buf_take(&folder);
}

/* If this fails, `rm` asks for another fetch. */
static void remember(const struct sandbox *sandbox, const char *folder)
{
    AUTO_FREE char *path = note_path(sandbox);
    if (streq(folder, workspaces_first(&sandbox->settings))) {
        unlink(path);
        return;
    }
    AUTO_FREE char *known = recall(sandbox);
    if (streq(known, folder))
        return;
    notice("the repository that sandbox '%s' cloned is now at %s", sandbox->name, folder);
    replace_file_at(AT_FDCWD, path, slice_of(folder), 0600, false);
}

/* The current folder and those above it, the nearest first. None if it lies in kitbox's data, as a clone does. */
static void add_current_folders(struct strv *folders)
{
    AUTO_FREE char *data = path_in_data(""), *real_data = realpath(data, NULL);
    AUTO_FREE char *path = getcwd(NULL, 0);
    if (!path || !real_data || path_is_within(path, real_data))
        return;
    for (char *slash; (slash = strrchr(path, '/')); *slash = '\0')
        strv_add(folders, path);
}

static void add_neighbours(const char *path, struct strv *folders)
{
    AUTO_FREE char *copy = xstrdup(path);
    const char *parent = dirname(copy);
    AUTO_STRV struct strv names = { 0 };
    list_dir_at(AT_FDCWD, parent, &names);
    STRV_EACH(name, &names)
        strv_add_owned(folders, path_join(parent, name));
}

static char *find_same_folder(const struct sandbox *sandbox)
{
    const char *first = workspaces_first(&sandbox->settings);
    if (is_original(sandbox, first) || (!sandbox->settings.clone_origin && is_repository(first)))
        return xstrdup(first);
    AUTO_STRV struct strv folders = { 0 };
    add_current_folders(&folders);
    AUTO_FREE char *known = recall(sandbox);
    if (known)
        strv_add(&folders, known);
    /* A repository that the user has put at the old path is meant rather than the backup beside it. */
    if (!is_repository(first))
        add_neighbours(first, &folders);
    STRV_EACH(folder, &folders)
        if (is_original(sandbox, folder) && is_repository(folder))
            return realpath(folder, NULL);
    return NULL;
}

char *clone_guess_original(const struct sandbox *sandbox)
{
    char *same = find_same_folder(sandbox);
    if (same)
        return same;
    AUTO_FREE char *known = recall(sandbox);
    return is_repository(known) ? take_ptr(&known) : xstrdup(workspaces_first(&sandbox->settings));
}

static bool is_empty(const char *repository)
{
    AUTO_FREE char *some_commit = clone_read_line(GIT(repository, "rev-list", "--max-count=1", "--all"));
    return !some_commit;
}

static bool has_any(const char *repository, const struct buf *commits)
{
    /* The sandbox wrote the list, and rev-list takes names and options on its input too. So it gets only plain ids. */
    if (!is_repository(repository) || strspn(buf_str(commits), "0123456789abcdef\n") != commits->len)
        return false;
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_BUF struct buf shared = { 0 };
    clone_run(GIT(repository, "rev-list", "--ignore-missing", "--max-count=1", "--stdin"),
              (struct capture){ .input = buf_slice(commits), .output = &shared }, &ignored);
    return shared.len > 0;
}

static int refuse(const struct sandbox *sandbox, struct error *err)
{
    const char *first = workspaces_first(&sandbox->settings);
    return error_refuse(err,
                        "%s is no longer the folder that sandbox '%s' cloned, and holds %s; run 'kitbox fetch %s' in "
                        "that folder or in a full clone of it, or put an empty repository at its old path",
                        first, sandbox->name, is_repository(first) ? "another project" : "no repository",
                        sandbox->name);
}

/*
 * A fetch into another project would copy the clone's whole history there. So a folder that is not the one that was
 * cloned must share a first commit with the clone, or be an empty repository at the original's path.
 */
static int find_same_project(const struct sandbox *sandbox, char **ret, struct error *err)
{
    const char *first = workspaces_first(&sandbox->settings);
    AUTO_BUF struct buf roots = { 0 };
    int r = clone_run_script(sandbox, "git -c safe.directory='*' rev-list --max-parents=0 --all", ROOTS_TIMEOUT_S,
                             &roots, err);
    if (r < 0)
        return error_wrap(err, r, "cannot read the clone of sandbox '%s'", sandbox->name);
    AUTO_STRV struct strv folders = { 0 };
    strv_add(&folders, first);
    add_current_folders(&folders);
    AUTO_FREE char *known = recall(sandbox);
    if (known)
        strv_add(&folders, known);
    STRV_EACH(folder, &folders)
        if (has_any(folder, &roots)) {
            *ret = xstrdup(folder);
            return 0;
        }
    if (!is_repository(first) || (roots.len > 0 && !is_empty(first)))
        return refuse(sandbox, err);
    *ret = xstrdup(first);
    return 0;
}

int clone_find_original(const struct sandbox *sandbox, char **ret, struct error *err)
{
    AUTO_FREE char *folder = find_same_folder(sandbox);
    int r = folder ? 0 : find_same_project(sandbox, &folder, err);
    if (r < 0)
        return r;
    remember(sandbox, folder);
    *ret = take_ptr(&folder);
    return 0;
}
