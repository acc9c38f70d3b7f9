#include "sandbox/checkpoint/scope.h"

#include <libgen.h>

#include "base/fs.h"
#include "base/text.h"
#include "sandbox/kitbox.h"
#include "store/paths.h"
#include "tree/records.h"
#include "workspace/checkpoint_store.h"
#include "workspace/exposure.h"
#include "workspace/git.h"
#include "workspace/git_place.h"
#include "workspace/workspace.h"

void scope_free(struct scope *scope)
{
    places_free(&scope->places);
    private_views_close(&scope->views);
    sandbox_free(&scope->sandbox);
    free(scope->sandbox_id);
    free(scope->below);
}

static int use_sandbox(struct scope *scope, struct error *err)
{
    scope->sandbox_id = xstrdup(scope->sandbox.id);
    int r = private_views_open(&scope->sandbox, &scope->views, err);
    if (r < 0)
        return r;
    places_of_sandbox(&scope->sandbox, &scope->views, &scope->places);
    if (scope->places.list.len > 0)
        return 0;
    return error_set(err, -EINVAL, "sandbox '%s' writes to no folder that has checkpoints%s", scope->sandbox.name,
                     scope->sandbox.settings.clone ? "; 'kitbox fetch' gets the commits of its clone" : "");
}

static json_t *records_in(const char *store_name)
{
    AUTO_FREE char *path = path_in_data(store_name);
    AUTO_CLOSE int store = open_dir_at(AT_FDCWD, path);
    AUTO_ERROR struct error ignored = { 0 };
    json_t *records = NULL;
    if (store >= 0)
        records_load(store, &records, &ignored);
    return records;
}

/* Checkpoints outlast their sandbox, and keep its name. Of several that had the name, the last is meant. */
static bool use_gone_sandbox(const char *name, struct scope *scope)
{
    AUTO_JSON json_t *stores = checkpoint_stores_list(), *latest = NULL;
    JSON_EACH(store, stores) {
        AUTO_JSON json_t *records = records_in(json_get_text(store, "name"));
        JSON_EACH(record, records) {
            bool is_its =
                streq(json_get_str(record, "sandbox"), name) || streq(json_get_str(record, "sandboxId"), name);
            if (!is_its || !record_is_beginning(record) || !record_is_of(record, NULL) ||
                json_get_int(record, "time") < json_get_int(latest, "time"))
                continue;
            json_decref(latest);
            latest = json_incref(record);
        }
    }
    if (!latest)
        return false;
    scope->sandbox_id = xstrdup(json_get_text(latest, "sandboxId"));
    JSON_EACH(folder, json_object_get(latest, "workspaces"))
        places_add_workspace(&scope->places, json_string_value(folder) ?: "", NULL);
    return scope->places.list.len > 0;
}

static bool is_folders_beginning(const json_t *record)
{
    return record_is_beginning(record) || streq(json_get_str(record, "kind"), CHECKPOINT_APPLY);
}

/* In milliseconds, or 0. With `of_views` for the private sandboxes of the folder, and else for the folder itself. */
static json_int_t latest_beginning(int store, bool of_views)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_JSON json_t *records = NULL;
    records_load(store, &records, &ignored);
    json_int_t latest = 0;
    JSON_EACH(record, records)
        if (is_folders_beginning(record) && record_is_of(record, NULL) != of_views)
            latest = MAX(latest, json_get_int(record, "time"));
    AUTO_STRV struct strv names = { 0 };
    if (of_views)
        list_dir_at(store, STORE_VIEWS, &names);
    STRV_EACH(name, &names) {
        AUTO_FREE char *path = view_file(name, "");
        struct stat st;
        if (streq(strrchr(name, '.'), VIEW_BEGAN) && fstatat(store, path, &st, 0) == 0)
            latest = MAX(latest, st.st_mtime * 1000 + st.st_mtim.tv_nsec / 1000000);
    }
    return latest;
}

/*
 * Gives a folder at or above `path` that has a store, or -ENOMSG. That is the nearest, or for SCOPE_TO_COMPARE the one
 * that was last worked on.
 */
static int find_folder_with_store(const char *path, enum scope_use use, char **ret, bool *ret_is_private,
                                  struct error *err)
{
    AUTO_FREE char *folder = xstrdup(path);
    json_int_t best = -1;
    for (; !streq(folder, "/") && (best < 0 || use == SCOPE_TO_COMPARE); dirname(folder)) {
        AUTO_CLOSE int store = checkpoint_store_open(folder, false, err);
        if (store < 0 && store != -ENOENT)
            return store;
        error_clear(err);
        json_int_t shared = store < 0 ? -1 : latest_beginning(store, false),
                   private = store < 0 ? -1 : latest_beginning(store, true);
        if (MAX(shared, private) <= best)
            continue;
        best = MAX(shared, private);
        text_replace(ret, xstrdup(folder));
        *ret_is_private = use == SCOPE_TO_COMPARE && private > shared;
    }
    if (best < 0)
        return error_set(err, -ENOMSG, "%s has no checkpoints; a sandbox takes one when it starts there", path);
    return 0;
}

static void list_private_sandboxes(const char *folder, struct strv *names)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_STRV struct strv all = { 0 };
    sandbox_list_names(&all, &ignored);
    STRV_EACH(name, &all) {
        AUTO_SANDBOX struct sandbox sandbox = { 0 };
        if (sandbox_load(name, &sandbox, &ignored) == 0 && sandbox.settings.is_private &&
            streq(workspaces_first(&sandbox.settings), folder))
            strv_add(names, name);
    }
}

/* Returns 1 if the folder stands for a private sandbox. */
static int use_private_sandbox(const char *folder, struct scope *scope, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    list_private_sandboxes(folder, &names);
    if (names.len == 0)
        return 0;
    AUTO_FREE char *listed = strv_join(&names, ", ");
    if (names.len > 1)
        return error_set(err, -EINVAL, "several private sandboxes work on %s; name one of %s", folder, listed);
    int r = kitbox_find(listed, &scope->sandbox, err);
    if (r < 0)
        return r;
    notice("this is the private copy of sandbox '%s'", listed);
    r = use_sandbox(scope, err);
    return r < 0 ? r : 1;
}

static int use_folder_as_named(const char *path, struct scope *scope, struct error *err)
{
    AUTO_STRV struct strv states = { 0 };
    workspaces_state_folders(&states);
    STRV_EACH(state, &states) {
        AUTO_FREE char *real = path_resolve(state);
        if (path_is_within(path, real) || streq(path, "/"))
            return error_refuse(err, "%s can have no checkpoints; choose a project folder", path);
    }
    AUTO_FREE char *repository = git_linked_repository(path) ?: git_submodule_repository(path);
    places_add_workspace(&scope->places, path, repository && text_is_utf8(slice_of(repository)) ? repository : NULL);
    return 0;
}

static int use_folder(const char *given, enum scope_use use, struct scope *scope, struct error *err)
{
    AUTO_FREE char *path = NULL, *folder = NULL;
    int r = exposure_resolve(given, true, &path, err);
    if (r < 0)
        return r;
    if (!text_is_utf8(slice_of(path)))
        return error_set(err, -EINVAL, "the path of %s is not UTF-8; rename it", path);
    if (use == SCOPE_TO_TAKE)
        return use_folder_as_named(path, scope, err);
    bool is_private = false;
    r = find_folder_with_store(path, use, &folder, &is_private, err);
    if (r < 0)
        return r;
    if (!streq(path, folder))
        scope->below = xstrdup(path + strlen(folder) + 1);
    r = is_private ? use_private_sandbox(folder, scope, err) : 0;
    if (r == 0)
        places_add_workspace(&scope->places, folder, NULL);
    return MIN(r, 0);
}

int scope_find(const char *operand, enum scope_use use, struct scope *ret, struct error *err)
{
    if (!operand || strchr(operand, '/') || streq(operand, ".") || streq(operand, ".."))
        return use_folder(operand ?: ".", use, ret, err);
    int r = kitbox_find(operand, &ret->sandbox, err);
    if (r != -ENOENT)
        return r < 0 ? r : use_sandbox(ret, err);
    error_clear(err);
    struct stat st;
    bool is_folder = stat(operand, &st) == 0 && S_ISDIR(st.st_mode);
    r = is_folder ? use_folder(operand, use, ret, err) : -ENOMSG;
    if (r == -ENOMSG && use != SCOPE_TO_TAKE && use_gone_sandbox(operand, ret))
        return 0;
    if (is_folder)
        return r;
    return error_set(err, -ENOENT,
                     "there is no sandbox or folder '%s'. Paths go after '--', and a folder that is gone "
                     "needs a slash, as in ./%s",
                     operand, operand);
}
