#include "workspace/exposure.h"

#include "base/dirs.h"
#include "base/fs.h"
#include "image/reference.h"
#include "store/exposed.h"
#include "workspace/workspace.h"

int exposure_record(const struct settings *settings, struct error *err)
{
    AUTO_STRV struct strv writable = { 0 };
    if (settings->skills == SKILLS_READ_WRITE && settings->skills_dir)
        strv_add(&writable, settings->skills_dir);
    LIST_EACH(workspace, &settings->workspaces) {
        if (workspace->read_only)
            continue;
        strv_add(&writable, workspace->path);
        if (workspace->repository)
            strv_add(&writable, workspace->repository);
    }
    STRV_EACH(path, &writable) {
        int r = exposed_add(path, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int exposure_list(struct strv *folders, struct error *err)
{
    int r = exposed_list(folders, err);
    if (r < 0)
        return r;
    /* Sandboxes write there too: it holds their volumes and clones, and the shared skills. */
    AUTO_FREE char *data = dir_path(DIR_DATA);
    strv_add_owned(folders, path_resolve(data));
    return 0;
}

bool exposure_touches(const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real)
        return true;
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_STRV struct strv folders = { 0 };
    if (exposure_list(&folders, &ignored) < 0)
        return true;
    STRV_EACH(writable, &folders)
        if (path_is_within(real, writable) || path_is_within(writable, real))
            return true;
    return false;
}

int exposure_resolve(const char *path, bool follow, char **ret, struct error *err)
{
    AUTO_STRV struct strv folders = { 0 };
    int r = exposed_list(&folders, err);
    if (r < 0)
        return r;
    AUTO_SETTINGS struct settings as_one_sandbox = { 0 };
    STRV_EACH(folder, &folders)
        LIST_ADD(&as_one_sandbox.workspaces, { .path = xstrdup(folder) });
    return workspaces_resolve(&as_one_sandbox, path, follow, ret, err);
}

int exposure_check_path(const char *path, struct error *err)
{
    AUTO_FREE char *real = NULL;
    return exposure_resolve(path, true, &real, err);
}

int exposure_check_layout(const char *ref, struct error *err)
{
    if (!after_prefix(ref, LAYOUT_PREFIX))
        return 0;
    AUTO_REFERENCE struct reference parsed = { 0 };
    int r = reference_parse(ref, &parsed, err);
    if (r < 0)
        return r;
    return exposure_check_path(parsed.layout, err);
}
