#include "sandbox/checkpoint/places.h"

#include "base/fs.h"
#include "tree/records.h"
#include "workspace/checkpoint_store.h"
#include "workspace/workspace.h"

void places_remove(struct places *places, size_t index)
{
    struct place *place = &places->list.items[index];
    free(place->folder);
    free(place->workspace);
    free(place->repository);
    json_decref(place->record);
    strv_free(&place->paths);
    LIST_REMOVE(&places->list, index);
}

void places_free(struct places *places)
{
    while (places->list.len > 0)
        places_remove(places, places->list.len - 1);
    free(take_ptr(&places->list.items));
}

static struct place *find_or_add(struct places *places, const char *path, const char *work_tree)
{
    LIST_EACH(place, &places->list)
        if (streq(place->folder, path))
            return place;
    LIST_ADD(&places->list, { .folder = xstrdup(path), .workspace = xstrdup(work_tree), .view = -1 });
    return &places->list.items[places->list.len - 1];
}

void places_add_workspace(struct places *places, const char *workspace, const char *git_folder)
{
    struct place *place = find_or_add(places, workspace, workspace);
    if (!git_folder)
        return;
    text_replace(&place->repository, xstrdup(git_folder));
    find_or_add(places, git_folder, workspace);
}

/* "/" is the whole machine, which no checkpoint could hold. */
static bool gets_checkpoints(const struct settings *settings, size_t index)
{
    const struct workspace *workspace = &settings->workspaces.items[index];
    return !workspace->read_only && !settings_clone_workspace(settings, index) && !streq(workspace->path, "/");
}

static bool lies_in_another(const struct settings *settings, const char *path)
{
    LIST_EACH(workspace, &settings->workspaces)
        if (gets_checkpoints(settings, workspace_index) && !streq(path, workspace->path) &&
            path_is_within(path, workspace->path))
            return true;
    return false;
}

static int view_of(const struct private_views *views, const char *folder)
{
    LIST_EACH(view, &views->list)
        if (streq(view->folder, folder))
            return view->fd;
    return -1;
}

void places_of_sandbox(const struct sandbox *sandbox, const struct private_views *views, struct places *ret)
{
    const struct settings *settings = &sandbox->settings;
    ret->sandbox = sandbox;
    LIST_EACH(workspace, &settings->workspaces) {
        const char *repository = workspace->repository;
        if (!gets_checkpoints(settings, workspace_index) || workspace_is_passed_over(sandbox, workspace_index))
            continue;
        /* Each private workspace is a copy of its own, wherever it lies. */
        if (settings->is_private)
            places_add_workspace(ret, workspace->path, view_of(views, repository) >= 0 ? repository : NULL);
        else if (!lies_in_another(settings, workspace->path))
            places_add_workspace(ret, workspace->path,
                                 repository && !lies_in_another(settings, repository) ? repository : NULL);
    }
    LIST_EACH(place, &ret->list)
        place->view = settings->is_private ? view_of(views, place->folder) : -1;
}

struct checkpoint_call place_call(const struct places *places, const struct place *place, json_t *request)
{
    json_object_set_new(request, "workspace", json_string(place->workspace));
    return (struct checkpoint_call){ request, place->folder, &place->paths,
                                     place->view >= 0 ? places->sandbox->id : NULL, place->view };
}

json_t *place_new_record(const struct places *places, const struct place *place, const char *kind, int64_t time_ms)
{
    json_t *record = checkpoint_new_record(kind, time_ms, places->sandbox), *workspaces = json_array();
    LIST_EACH(each, &places->list)
        if (!place_is_repository(each))
            json_array_append_new(workspaces, json_string(each->folder));
    json_object_update_new(record, json_pack("{s:o, s:s*}", "workspaces", workspaces, "repository", place->repository));
    return record;
}

int place_load_records(const struct places *places, const struct place *place, json_t **ret, struct error *err)
{
    AUTO_FREE char *view = place->view >= 0 ? checkpoint_view_name(places->sandbox->id, place->folder) : NULL;
    AUTO_CLOSE int store = view ? checkpoint_store_open_for_view(place->folder, view, err)
                                : checkpoint_store_open(place->folder, false, err);
    if (store < 0 && store != -ENOENT)
        return store;
    error_clear(err);
    AUTO_JSON json_t *all = NULL;
    int r = store < 0 ? 0 : records_load(store, &all, err);
    if (r < 0)
        return error_wrap(err, r, "%s", place->folder);
    *ret = json_array();
    JSON_EACH(record, all)
        if (record_is_of(record, view))
            json_array_append(*ret, record);
    return 0;
}
