#include "workspace/private_files.h"

#include <sys/file.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "tree/records.h"
#include "workspace/checkpoint_call.h"
#include "workspace/checkpoint_store.h"
#include "workspace/workspace.h"

int private_files_begin(const struct sandbox *sandbox, const char *folder, int layer, bool *ret_needs_host,
                        struct error *err)
{
    struct checkpoint_call call = { json_pack("{s:s}", "op", "begin"), folder, .sandbox_id = sandbox->id,
                                    .layer = layer };
    AUTO_JSON json_t *result = NULL;
    int r = checkpoint_call(&call, &result, err);
    if (r < 0)
        return error_wrap(err, r, "cannot make a private copy of %s", folder);
    *ret_needs_host = json_get_bool(result, "needsHost");
    return 0;
}

/* Each of these files is replaced whole and never written to, so the two views can share them. */
static int fork_view(const struct sandbox *parent, const struct sandbox *fork, const char *folder, struct error *err)
{
    AUTO_FREE char *from = checkpoint_view_name(parent->id, folder), *to = checkpoint_view_name(fork->id, folder);
    AUTO_CLOSE int store = checkpoint_store_open_for_view(folder, from, err);
    if (store < 0)
        return store;
    if (TEMP_FAILURE_RETRY(flock(store, LOCK_EX)) < 0)
        return error_errno(err, "cannot lock the checkpoints of %s", folder);
    static const char *const suffixes[] = { VIEW_BASE, VIEW_BEGAN, VIEW_CACHE, VIEW_MERGING, VIEW_REFS };
    TABLE_EACH(suffix, suffixes) {
        AUTO_FREE char *source = view_file(from, *suffix), *target = view_file(to, *suffix);
        if (linkat(store, source, store, target, 0) < 0 && errno != ENOENT && errno != EEXIST)
            return error_errno(err, "cannot note what the fork's copy of %s began with", folder);
    }
    return 0;
}

int private_files_fork(const struct sandbox *parent, const struct sandbox *fork, struct error *err)
{
    const struct settings *settings = &parent->settings;
    LIST_EACH(workspace, &settings->workspaces) {
        if (!settings->is_private || workspace->read_only)
            continue;
        int r = fork_view(parent, fork, workspace->path, err);
        if (r == 0 && workspace->repository && !workspaces_hold(settings, workspace->repository))
            r = fork_view(parent, fork, workspace->repository, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int private_files_list(const struct sandbox *sandbox, const char *folder, int view, json_t **ret, struct error *err)
{
    json_t *request = json_pack("{s:s, s:b}", "op", "list", "printable", true);
    int r = checkpoint_call(&(struct checkpoint_call){ request, folder, NULL, sandbox->id, view }, ret, err);
    return r < 0 ? error_wrap(err, r, "cannot compare the private copy of %s", folder) : 0;
}

int private_files_read_base(const struct sandbox *sandbox, const char *folder, int view, const char *path, int file,
                            struct error *err)
{
    AUTO_STRV struct strv paths = { 0 };
    strv_add(&paths, path);
    struct checkpoint_call call = { json_pack("{s:s}", "op", "base"), folder, &paths, sandbox->id, view, .text = file };
    AUTO_JSON json_t *result = NULL;
    int r = checkpoint_call(&call, &result, err);
    return r < 0 ? r : (int)json_get_int(result, "mode");
}

/* `folder` and then the other private workspaces, so that one undo takes back an apply to them all. */
static json_t *workspaces_from(const struct settings *settings, const char *folder)
{
    json_t *folders = json_pack("[s]", folder);
    LIST_EACH(workspace, &settings->workspaces)
        if (!workspace->read_only && !streq(workspace->path, folder))
            json_array_append_new(folders, json_string(workspace->path));
    return folders;
}

int private_files_apply(const struct sandbox *sandbox, const char *folder, int view, const struct private_apply *how,
                        json_t **ret, struct error *err)
{
    AUTO_FREE char *view_name = checkpoint_view_name(sandbox->id, folder);
    json_t *record = checkpoint_new_record(CHECKPOINT_APPLY, how->time_ms, sandbox);
    json_object_set_new(record, "repository", json_string(how->repository));
    json_object_set_new(record, "applied", json_string(view_name));
    json_object_set_new(record, "workspaces", workspaces_from(&sandbox->settings, folder));
    checkpoint_note_settled(record, folder, NULL);
    json_t *request = json_pack("{s:s, s:b, s:b, s:b, s:s*, s:o}", "op", "apply", "printable", true, "includeHeld",
                                how->include_held, "dryRun", how->dry_run, "expected", how->expected, "record", record);
    json_object_set_new(request, "idle", json_boolean(how->is_idle));
    struct checkpoint_call call = { request, folder, how->paths, sandbox->id, view, .text = how->settled };
    int r = checkpoint_call(&call, ret, err);
    return r < 0 ? error_wrap(err, r, "cannot apply to %s", folder) : 0;
}
