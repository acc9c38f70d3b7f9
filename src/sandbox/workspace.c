#include "sandbox/workspace.h"

#include <libgen.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/text.h"

/* The real path of the nearest folder that exists, with the rest appended. */
static char *resolve_as_far_as_it_exists(const char *path)
{
    char *real = realpath(path, NULL);
    if (real || streq(path, "/"))
        return real ?: xstrdup(path);
    AUTO_FREE char *parent = xstrdup(path), *name = xstrdup(path);
    AUTO_FREE char *above = resolve_as_far_as_it_exists(dirname(parent));
    return xasprintf("%s/%s", streq(above, "/") ? "" : above, basename(name));
}

static int check_apart_from_state(const char *workspace, struct error *err)
{
    const enum dir_kind kinds[] = { DIR_DATA, DIR_CONFIG, DIR_CACHE };
    TABLE_EACH(kind, kinds) {
        AUTO_FREE char *given = dir_path(*kind);
        AUTO_FREE char *state = resolve_as_far_as_it_exists(given);
        if (path_is_within(state, workspace) || path_is_within(given, workspace) || path_is_within(workspace, state))
            return error_refuse(err, "workspace %s would expose kitbox's own state in %s; choose a project folder",
                                workspace, state);
    }
    return 0;
}

static int check_shareable(const char *workspace, struct error *err)
{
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
    AUTO_FREE char *home = resolve_as_far_as_it_exists(dir_home());
    if (path_is_within(home, workspace))
        return error_refuse(err, "workspace %s holds your whole home folder; choose a project folder", workspace);
    return check_apart_from_state(workspace, err);
}

static int add_workspace(json_t *workspaces, const char *operand, struct error *err)
{
    const char *suffix = strrchr(operand, ':');
    bool read_only = streq(suffix, ":ro");
    AUTO_FREE char *given =
        read_only || streq(suffix, ":rw") ? xstrndup(operand, (size_t)(suffix - operand)) : xstrdup(operand);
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
    JSON_EACH(other, workspaces)
        if (streq(json_get_str(other, "path"), path))
            return error_set(err, -EINVAL, "workspace %s is given twice", path);

    AUTO_FREE char *programs = dir_program("");
    if (!read_only && streq(after_prefix(programs, path), "/"))
        return error_refuse(err, "workspace %s holds kitbox's own programs; add :ro, or choose another folder", path);

    int r = check_shareable(path, err);
    if (r == 0)
        json_array_append_new(workspaces, json_pack("{s:s, s:b}", "path", path, "readOnly", read_only));
    return r;
}

int workspaces_parse(const struct strv *operands, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *workspaces = json_array();
    STRV_EACH(operand, operands) {
        int r = add_workspace(workspaces, operand, err);
        if (r < 0)
            return r;
    }
    *ret = take_ptr(&workspaces);
    return 0;
}
