#include "workspace/login_guard.h"

#include <libgen.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "image/login_files.h"
#include "workspace/workspace.h"

static bool holds(const char *workspace, const char *path)
{
    AUTO_FREE char *real = path_resolve(path);
    return path_is_within(real, workspace) || path_is_within(path, workspace);
}

/* The first of `paths` that the workspace lies in or, with `or_above`, holds. */
static const char *find_exposed(const struct strv *paths, const char *workspace, bool or_above)
{
    STRV_EACH(path, paths) {
        AUTO_FREE char *real = path_resolve(path);
        if (path_is_within(workspace, real) || (or_above && holds(workspace, path)))
            return path;
    }
    return NULL;
}

static int check_workspace(const struct login_places *places, const char *workspace, struct error *err)
{
    AUTO_FREE char *home = path_resolve(dir_home());
    /* A workspace that holds the home folder may hold these places too, since they are then hidden. */
    bool above = !path_is_within(home, workspace);
    const char *exposed = find_exposed(&places->folders, workspace, above);
    if (!exposed)
        exposed = find_exposed(&places->files, workspace, above);
    if (!exposed)
        exposed = find_exposed(&places->temporary_folders, workspace, false);
    if (!exposed)
        return 0;
    return error_refuse(err,
                        "workspace %s would expose %s, from which kitbox takes registry logins and programs to run; "
                        "choose another folder, or share a copy",
                        workspace, exposed);
}

/* The keys and logins of other programs. Such a path may be a link from the home folder into the workspace. */
static int check_other_logins(const char *workspace, struct error *err)
{
    static const char *const names[] = { ".aws",   ".azure", ".config/gcloud",        ".config/gh", ".git-credentials",
                                         ".gnupg", ".kube",  ".local/share/keyrings", ".netrc",     ".password-store",
                                         ".ssh" };
    AUTO_STRV struct strv paths = { 0 };
    TABLE_EACH(name, names) {
        AUTO_FREE char *path = path_join(dir_home(), *name);
        if (access(path, F_OK) == 0)
            strv_add(&paths, path);
    }
    const char *exposed = find_exposed(&paths, workspace, true);
    if (!exposed)
        return 0;
    return error_refuse(err,
                        "workspace %s would expose the keys or logins in %s; choose another folder, or add "
                        "--expose-home",
                        workspace, exposed);
}

int login_guard_check_workspace(const char *workspace, bool expose_home, struct error *err)
{
    CLEANUP(login_places_free) struct login_places places = { 0 };
    login_list_places(&places);
    int r = check_workspace(&places, workspace, err);
    if (r < 0)
        return r;
    if (expose_home)
        return 0;
    return check_other_logins(workspace, err);
}

static bool is_shared(const struct settings *settings, const char *path)
{
    LIST_EACH(workspace, &settings->workspaces)
        if (holds(workspace->path, path))
            return true;
    return false;
}

static int make_file(const char *path)
{
    AUTO_FREE char *folder = xstrdup(path);
    int r = make_dirs(dirname(folder), 0700);
    if (r < 0)
        return r;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return negative_errno();
    return write_all(fd, "{}\n", 3);
}

static bool is_in_hidden(const struct strv *hidden, const char *path)
{
    AUTO_FREE char *real = path_resolve(path);
    STRV_EACH(folder, hidden) {
        AUTO_FREE char *real_folder = path_resolve(folder);
        if (path_is_within(real, real_folder))
            return true;
    }
    return false;
}

static int hide(const struct settings *settings, const struct strv *paths, bool folders, struct strv *hidden,
                struct error *err)
{
    STRV_EACH(path, paths) {
        if (!is_shared(settings, path) || is_in_hidden(hidden, path))
            continue;
        int r = folders ? make_dirs(path, 0700) : make_file(path);
        /* Where the user cannot make it, neither can the sandbox. */
        if (r < 0 && r != -EEXIST && r != -EACCES && r != -EROFS)
            return error_code(err, r, "cannot make %s, to hide it from the sandbox", path);
        strv_add(hidden, path);
    }
    return 0;
}

int login_guard_list_hidden(const struct settings *settings, struct strv *paths, struct error *err)
{
    CLEANUP(login_places_free) struct login_places places = { 0 };
    login_list_places(&places);
    /*
     * The workspaces are checked again at each start. An older kitbox may have made the sandbox without that check, or a
     * variable such as DOCKER_CONFIG may name another place by now.
     */
    LIST_EACH(workspace, &settings->workspaces) {
        int r = check_workspace(&places, workspace->path, err);
        if (r < 0)
            return r;
    }
    int r = hide(settings, &places.folders, true, paths, err);
    if (r < 0)
        return r;
    r = hide(settings, &places.temporary_folders, true, paths, err);
    if (r < 0)
        return r;
    return hide(settings, &places.files, false, paths, err);
}
