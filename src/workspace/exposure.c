#include "workspace/exposure.h"

#include "base/dirs.h"
#include "base/fs.h"
#include "image/reference.h"
#include "store/state.h"
#include "workspace/workspace.h"

static int expose(const char *path, struct error *err)
{
    return path ? state_query("INSERT OR IGNORE INTO exposed VALUES (?)", SQL_PARAMS(path), NULL, err) : 0;
}

int exposure_record(const struct settings *settings, struct error *err)
{
    int r = settings->skills == SKILLS_READ_WRITE ? expose(settings->skills_dir, err) : 0;
    LIST_EACH(workspace, &settings->workspaces)
        if (r == 0 && !workspace->read_only)
            r = expose(workspace->path, err) ?: expose(workspace->repository, err);
    return r;
}

/* Volumes, clones and shared skills lie in the data folder. */
int exposure_list(json_t **ret, struct error *err)
{
    int r = state_query("SELECT path FROM exposed", NULL, ret, err);
    AUTO_FREE char *data = dir_path(DIR_DATA), *real = path_resolve(data);
    if (r >= 0)
        json_array_append_new(*ret, json_pack("{so}", "path", json_string_nocheck(real)));
    return r;
}

bool exposure_touches(const char *path)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_JSON json_t *rows = NULL;
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real || exposure_list(&rows, &ignored) < 0)
        return true;
    JSON_EACH(row, rows)
        if (path_is_within(real, json_get_text(row, "path")) || path_is_within(json_get_text(row, "path"), real))
            return true;
    return false;
}

int exposure_resolve(const char *path, bool follow, char **ret, struct error *err)
{
    AUTO_JSON json_t *rows = NULL;
    int r = state_query("SELECT path FROM exposed", NULL, &rows, err);
    if (r < 0)
        return r;
    AUTO_SETTINGS struct settings as_one_sandbox = { 0 };
    JSON_EACH(row, rows)
        LIST_ADD(&as_one_sandbox.workspaces, { .path = xstrdup(json_get_text(row, "path")) });
    return workspaces_resolve(&as_one_sandbox, path, follow, ret, err);
}

int exposure_check_path(const char *path, struct error *err)
{
    AUTO_FREE char *real = NULL;
    return exposure_resolve(path, true, &real, err);
}

int exposure_check_layout(const char *ref, struct error *err)
{
    AUTO_REFERENCE struct reference parsed = { 0 };
    return after_prefix(ref, LAYOUT_PREFIX)
               ? reference_parse(ref, &parsed, err) ?: exposure_check_path(parsed.layout, err)
               : 0;
}
