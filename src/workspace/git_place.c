#include "workspace/git_place.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "git/config.h"
#include "workspace/git.h"
#include "workspace/workspace.h"

static bool lies_among_modules(const char *git_dir)
{
    static const char *const places[] = { "*.git/modules/*", "*.git/worktrees/*/modules/*", "*.bare/modules/*",
                                          "*.bare/worktrees/*/modules/*" };
    TABLE_EACH(place, places)
        if (fnmatch(*place, git_dir, 0) == 0)
            return true;
    return false;
}

/* The real path of core.worktree, or null. */
static char *stated_worktree(const char *git_dir)
{
    AUTO_FREE char *path = path_join(git_dir, "config");
    AUTO_BUF struct buf text = { 0 };
    if (git_read_file(path, GIT_MAX_CONFIG_BYTES, &text) < 0)
        return NULL;
    AUTO_JSON json_t *settings = git_config_parse(buf_slice(&text));
    const char *stated = git_config_last(settings, "core.worktree");
    if (!stated)
        return NULL;
    AUTO_FREE char *absolute = stated[0] == '/' ? xstrdup(stated) : path_join(git_dir, stated);
    return realpath(absolute, NULL);
}

/*
 * A sandbox can make its workspace's .git name any folder on the host. So that folder must point back, which a sandbox
 * cannot arrange in one that it has never had. It must also lie where git keeps submodules: a sandbox that once had some
 * plain folder could write a config there, and a later sandbox on one of its subfolders would then get all of it.
 */
char *git_submodule_repository(const char *worktree)
{
    AUTO_FREE char *git_dir = git_read_pointer(worktree, ".git", "gitdir: ");
    if (!git_dir || !lies_among_modules(git_dir))
        return NULL;
    if (path_is_within(git_dir, worktree) || path_is_within(worktree, git_dir))
        return NULL;
    AUTO_FREE char *back = stated_worktree(git_dir);
    return streq(back, worktree) ? take_ptr(&git_dir) : NULL;
}

static bool has_dot_git(const char *folder)
{
    AUTO_FREE char *path = path_join(folder, ".git");
    return access(path, F_OK) == 0;
}

/* A repository that holds the whole home folder keeps the user's settings, and is not the project's. */
static char *enclosing_worktree(const char *path)
{
    AUTO_FREE char *home = path_resolve(dir_home());
    AUTO_FREE char *folder = xstrdup(path);
    for (char *slash; (slash = strrchr(folder, '/')) && slash != folder;) {
        *slash = '\0';
        if (path_is_within(home, folder))
            return NULL;
        if (has_dot_git(folder))
            return take_ptr(&folder);
    }
    return NULL;
}

char *git_explain_unreachable(const struct settings *settings, const struct workspace *workspace)
{
    const char *path = workspace->path;
    if (workspace->repository)
        return NULL;
    if (has_dot_git(path)) {
        AUTO_FREE char *git_dir = git_read_pointer(path, ".git", "gitdir: ");
        if (!git_dir || workspaces_hold(settings, git_dir))
            return NULL;
        return xasprintf("git will not work in %s, because its .git names %s, which is not shared. If that is this "
                         "project's repository, use --clone",
                         path, git_dir);
    }
    AUTO_FREE char *top = enclosing_worktree(path);
    if (!top || workspaces_hold(settings, top))
        return NULL;
    return xasprintf(
        "git will not work in %s, because the rest of its repository is not shared. To use git, name %s as "
        "the workspace instead",
        path, top);
}
