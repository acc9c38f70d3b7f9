#include "workspace/workspace.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/text.h"
#include "store/builtin.h"
#include "store/paths.h"
#include "workspace/exposure.h"
#include "workspace/git.h"
#include "workspace/git_place.h"
#include "workspace/login_guard.h"

enum {
    MAX_LINKS = 40
};

void workspaces_state_folders(struct strv *folders)
{
    const enum dir_kind kinds[] = { DIR_DATA, DIR_CONFIG, DIR_CACHE };
    TABLE_EACH(kind, kinds) {
        strv_add_owned(folders, dir_path(*kind));
        strv_add_owned(folders, dir_usual_path(*kind));
    }
    strv_sort_unique(folders);
}

/*
 * The inode's number alone will not do, since a new folder may get the number of a deleted one. So the time of birth
 * goes with it. The device's number is left out, because it can change at a reboot.
 */
char *workspace_identity(const char *path)
{
    struct statx status;
    if (!path || statx(AT_FDCWD, path, 0, STATX_INO | STATX_BTIME, &status) < 0)
        return NULL;
    struct statx_timestamp birth = status.stx_mask & STATX_BTIME ? status.stx_btime : (struct statx_timestamp){ 0 };
    return xasprintf("%ju %jd.%09u", (uintmax_t)status.stx_ino, (intmax_t)birth.tv_sec, birth.tv_nsec);
}

bool workspaces_hold(const struct settings *settings, const char *path)
{
    LIST_EACH(workspace, &settings->workspaces)
        if (path_is_within(path, workspace->path))
            return true;
    return false;
}

static bool is_writable_inside(const struct settings *settings, const char *path)
{
    LIST_EACH(workspace, &settings->workspaces) {
        const char *repository = workspace->repository;
        if (workspace->read_only || settings_clone_workspace(settings, workspace_index))
            continue;
        if (path_is_within(path, workspace->path) || (repository && path_is_within(path, repository)))
            return true;
    }
    return false;
}

/* Appends one name to an absolute path without links, where ".." can simply drop the last name. */
static void enter(char **folder, const char *name)
{
    if (streq(name, "..")) {
        char *last_slash = strrchr(*folder, '/');
        last_slash[last_slash == *folder ? 1 : 0] = '\0';
    } else if (!streq(name, ".")) {
        text_replace(folder, path_join(*folder, name));
    }
}

/* Walks the path a name at a time, as the kernel would, so that it sees the folder in which each link lies. */
int workspaces_resolve(const struct settings *settings, const char *path, bool follow, char **ret, struct error *err)
{
    AUTO_FREE char *resolved = path[0] == '/' ? xstrdup("/") : getcwd(NULL, 0);
    if (!resolved)
        return error_errno(err, "cannot tell the current folder");
    AUTO_FREE char *remaining = xstrdup(path);
    const char *rest = remaining;
    size_t links = 0;
    for (;;) {
        rest += strspn(rest, "/");
        if (!*rest)
            break;
        AUTO_FREE char *name = xstrndup(rest, strcspn(rest, "/"));
        rest += strlen(name);

        AUTO_FREE char *next = path_join(resolved, name);
        char target[PATH_MAX] = "";
        bool is_kept = !follow && !*rest;
        if (is_kept || readlink(next, target, sizeof target - 1) < 0) {
            enter(&resolved, name);
            continue;
        }
        if (is_writable_inside(settings, resolved))
            return error_refuse(err,
                                "%s is a symbolic link to %s, which the sandbox can have made; if you mean that "
                                "place, name it",
                                next, target);
        if (++links > MAX_LINKS)
            return error_code(err, -ELOOP, "cannot follow %s", path);
        if (target[0] == '/')
            resolved[1] = '\0';
        text_replace(&remaining, xasprintf("%s%s", target, rest));
        rest = remaining;
    }
    *ret = take_ptr(&resolved);
    return 0;
}

static int check_personal(const char *workspace, bool expose_home, struct error *err)
{
    AUTO_FREE char *home = path_resolve(dir_home());
    if (!expose_home && path_is_within(home, workspace))
        return error_refuse(err,
                            "workspace %s holds your whole home folder, with its keys and start-up scripts; "
                            "choose a project folder, or add --expose-home",
                            workspace);
    AUTO_STRV struct strv folders = { 0 };
    workspaces_state_folders(&folders);
    STRV_EACH(given, &folders) {
        AUTO_FREE char *state = path_resolve(given);
        bool holds_state = path_is_within(state, workspace) || path_is_within(given, workspace);
        /* The home folder can hardly be shared without the state in it, so there the state is hidden instead. */
        if (path_is_within(workspace, state) || (holds_state && !path_is_within(home, workspace)))
            return error_refuse(err, "workspace %s would expose kitbox's own state in %s; choose a project folder",
                                workspace, state);
    }
    return 0;
}

/* A workspace of "/" is allowed, because that folder is then hidden (shares.c). */
static bool holds_runtime_folder(const char *workspace)
{
    AUTO_FREE char *usual = xasprintf("/run/user/%u", getuid());
    if (path_is_within(usual, workspace))
        return !streq(workspace, "/");
    AUTO_FREE char *chosen = realpath(env_get(ENV_XDG_RUNTIME_DIR) ?: "/run", NULL);
    return streq(workspace, chosen);
}

static int check_shareable(const char *workspace, bool expose_home, struct error *err)
{
    if (holds_runtime_folder(workspace))
        return error_refuse(err, "workspace %s holds the sockets of this host's services; choose a project folder",
                            workspace);
    static const char *const kernel_folders[] = { "/dev", "/proc", "/sys" };
    TABLE_EACH(folder, kernel_folders)
        if (path_is_within(workspace, *folder))
            return error_refuse(err, "workspace %s is under %s, of which a sandbox has its own", workspace, *folder);
    /* Init writes the sandbox's names, accounts and CA there, which would land in the host's own files. */
    static const char *const set_up_folders[] = { "/etc/ssl/certs/java",
                                                  "/etc/pki/ca-trust/extracted/pem",
                                                  "/etc/pki/ca-trust/source/anchors",
                                                  "/etc/pki/tls/certs",
                                                  "/etc/pki/trust/anchors",
                                                  "/etc/ca-certificates/trust-source/anchors",
                                                  "/usr/local/share/ca-certificates" };
    TABLE_EACH(folder, set_up_folders)
        if (path_is_within(*folder, workspace) && !streq(workspace, "/"))
            return error_refuse(
                err, "workspace %s would cover system files that a sandbox has of its own; share a copy", workspace);
    int r = check_personal(workspace, expose_home, err);
    if (r < 0)
        return r;
    return login_guard_check_workspace(workspace, expose_home, err);
}

static int add_workspace(workspace_list *workspaces, const char *operand, bool expose_home, struct error *err)
{
    const char *suffix = strrchr(operand, ':');
    bool read_only = streq(suffix, ":ro");
    bool has_mode = read_only || streq(suffix, ":rw");
    AUTO_FREE char *given = xstrndup(operand, has_mode ? (size_t)(suffix - operand) : strlen(operand));
    int r = exposure_check_path(given, err);
    if (r < 0)
        return r;
    AUTO_FREE char *path = realpath(given, NULL);
    struct stat st;
    if (!path && errno == ENOENT)
        return error_set(err, -ENOENT, "workspace %s does not exist; make the folder first", given);
    if (!path || stat(path, &st) < 0)
        return error_errno(err, "cannot use workspace %s", given);
    if (!S_ISDIR(st.st_mode))
        return error_set(err, -ENOTDIR, "workspace %s is not a folder (a command goes after '--')", given);
    if (!text_is_utf8(slice_of(path)))
        return error_set(err, -EINVAL, "the path of workspace %s is not UTF-8; rename it", path);
    LIST_EACH(other, workspaces)
        if (streq(other->path, path))
            return error_set(err, -EINVAL, "workspace %s is given twice", path);

    AUTO_FREE char *programs = dir_program(""), *kits = builtin_folder();
    if (!read_only && (streq(after_prefix(programs, path), "/") || streq(kits, path)))
        return error_refuse(err, "workspace %s holds kitbox's own %s; add :ro, or choose another folder", path,
                            streq(kits, path) ? "Kits" : "programs");

    AUTO_FREE char *repository = git_linked_repository(path) ?: git_submodule_repository(path);
    if (repository && !text_is_utf8(slice_of(repository)))
        return error_set(err, -EINVAL, "the path of repository %s is not UTF-8; rename it", repository);
    r = check_shareable(path, expose_home, err);
    if (r < 0)
        return r;
    if (repository) {
        r = check_shareable(repository, false, err);
        if (r < 0)
            return r;
    }
    LIST_ADD(workspaces, { take_ptr(&path), read_only, take_ptr(&repository) });
    return 0;
}

int workspaces_parse(const struct strv *operands, bool expose_home, struct settings *settings, struct error *err)
{
    STRV_EACH(operand, operands) {
        int r = add_workspace(&settings->workspaces, operand, expose_home, err);
        if (r < 0)
            return r;
    }
    return 0;
}

bool workspace_is_passed_over(const struct sandbox *sandbox, size_t index)
{
    return sandbox->settings.clone && index > 0 && json_object_get(sandbox->plan, "withheld") &&
           access(sandbox->settings.workspaces.items[index].path, F_OK) < 0 && errno == ENOENT;
}

char *clone_path(const struct sandbox *sandbox)
{
    return sandbox->settings.clone ? path_of_clone(sandbox) : NULL;
}

json_t *workspaces_inside(const struct sandbox *sandbox)
{
    json_t *folders = json_array();
    LIST_EACH(workspace, &sandbox->settings.workspaces) {
        json_array_append_new(folders, json_string(workspace_target(workspace->path)));
        if (workspace->repository)
            json_array_append_new(folders, json_string(workspace->repository));
    }
    const char *second_place = json_get_str(json_object_get(sandbox->plan, "env"), "WORKSPACE_DIR");
    if (second_place)
        json_array_append_new(folders, json_string(second_place));
    return folders;
}

bool workspaces_hold_inside(const struct sandbox *sandbox, const char *path)
{
    AUTO_JSON json_t *folders = workspaces_inside(sandbox);
    JSON_EACH(folder, folders)
        if (path_is_within(path, json_string_value(folder)))
            return true;
    return false;
}
