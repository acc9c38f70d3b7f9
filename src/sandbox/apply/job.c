#include "sandbox/apply/job.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/text.h"
#include "sandbox/apply/committed.h"
#include "sandbox/apply/deliver.h"
#include "sandbox/apply/left_out.h"
#include "sandbox/apply/seen.h"
#include "store/paths.h"
#include "tree/records.h"
#include "workspace/checkpoint_call.h"
#include "workspace/private_files.h"

void job_free(struct job *job)
{
    LIST_EACH(plan, &job->plans)
        git_plan_free(plan);
    free(job->plans.items);
    json_decref(job->settled);
    news_list_free(&job->news);
    git_states_free(&job->states);
    LIST_EACH(folder, &job->folders) {
        strv_free(&folder->paths);
        json_decref(folder->files);
    }
    free(job->folders.items);
    if (job->stages)
        remove_tree_at(AT_FDCWD, job->stages);
    free(job->stages);
    private_views_close(&job->views);
}

static bool names_paths(const struct job *job)
{
    return job->request && job->request->paths.len > 0;
}

/* As for git, a relative path starts at the current folder. Outside the workspaces it starts at the first. */
static int sort_path(struct job *job, const char *typed, struct error *err)
{
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    bool is_inside = cwd && git_view_of(&job->views, cwd);
    AUTO_FREE char *path = path_follow_text(is_inside ? cwd : job->views.list.items[0].folder, typed);
    const struct private_view *view = git_view_of(&job->views, path);
    if (!view || view->is_repository || !*typed)
        return error_set(err, -EINVAL, "'%s' lies in no private workspace of sandbox '%s'", typed, job->sandbox->name);
    LIST_EACH(folder, &job->folders) {
        if (path_is_within(folder->view->folder, path))
            strv_add(&folder->paths, "");
        else if (folder->view == view)
            strv_add(&folder->paths, git_path_in_view(view, path));
    }
    return 0;
}

static const char *protected_repository(const struct job *job, const struct job_folder *folder)
{
    LIST_EACH(workspace, &job->sandbox->settings.workspaces)
        LIST_EACH(other, &job->folders)
            if (streq(workspace->path, folder->view->folder) && streq(workspace->repository, other->view->folder) &&
                other->checkpoint > 0)
                return workspace->repository;
    return NULL;
}

/* Returns a file with the list, or 0 if it is empty. */
static int list_settled(const struct job *job, const struct private_view *view)
{
    AUTO_BUF struct buf list = { 0 };
    JSON_EACH_KEY(path, hex, job->settled) {
        if (git_view_of(&job->views, path) != view)
            continue;
        const char *below = git_path_in_view(view, path);
        buf_add(&list, below, strlen(below) + 1);
        buf_add(&list, json_string_value(hex), json_string_length(hex) + 1);
    }
    return list.len > 0 ? make_input_file(buf_slice(&list)) : 0;
}

static int merge_files(const struct job *job, struct job_folder *folder, bool dry_run, const char *expected,
                       struct error *err)
{
    int settled = list_settled(job, folder->view);
    if (settled < 0)
        return error_code(err, settled, "cannot list the files that git has brought");
    UNUSED AUTO_CLOSE int to_close = settled ?: -1;
    struct private_apply how = {
        .paths = strv_contains(&folder->paths, "") ? NULL : &folder->paths,
        .include_held = job->request->include_held,
        .dry_run = dry_run,
        .is_idle = !dry_run && !job_writes(job),
        .expected = expected,
        .repository = protected_repository(job, folder),
        .time_ms = job->time_ms,
        .settled = settled,
    };
    json_t *files = NULL;
    int r = private_files_apply(job->sandbox, folder->view->folder, folder->view->fd, &how, &files, err);
    if (r < 0)
        return r;
    json_decref(folder->files);
    folder->files = files;
    return 0;
}

static int prepare_files(struct job *job, struct error *err)
{
    STRV_EACH(path, &job->request->paths) {
        int r = sort_path(job, path, err);
        if (r < 0)
            return r;
    }
    LIST_EACH(folder, &job->folders) {
        if (folder->view->is_repository || (names_paths(job) && folder->paths.len == 0))
            continue;
        int r = merge_files(job, folder, true, NULL, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_plan(struct job *job, const struct news *news, struct error *err)
{
    LIST_ADD(&job->plans, { job->sandbox, &job->views, news, .only_fetches = !job->request,
                            .includes_held = job->request && job->request->include_held });
    AUTO_FREE char *stage = xasprintf("%s/%zu", job->stages, job->plans.len);
    int r = git_plan_make(&job->plans.items[job->plans.len - 1], stage, err);
    return r < 0 ? error_wrap(err, r, "in %s", news->label) : 0;
}

/* A kill may have left the stages of an earlier job. */
static int make_room_for_stages(struct job *job, struct error *err)
{
    AUTO_FREE char *relative = path_of_sandbox_file(job->sandbox->id, APPLY_STAGES_FOLDER);
    AUTO_FREE char *given = path_in_data(relative);
    job->stages = path_resolve(given);
    int r = remove_tree_at(AT_FDCWD, job->stages);
    if (r >= 0 && job->news.len > 0)
        r = make_dirs(job->stages, 0700);
    return r < 0 ? error_code(err, r, "cannot make %s", job->stages) : 0;
}

static int prepare_commits(struct job *job, struct error *err)
{
    int r = git_states_load(job->sandbox, &job->views, &job->states, err);
    if (r < 0)
        return r;
    AUTO_STRV struct strv left_out = { 0 };
    LIST_EACH(folder, &job->folders)
        left_out_list_paths(folder->view->folder, folder->files, &left_out);
    r = news_find(job->sandbox, &job->views, &job->states, &left_out, &job->news, err);
    if (r < 0)
        return r;
    r = make_room_for_stages(job, err);
    if (r < 0)
        return r;
    LIST_EACH(news, &job->news) {
        r = job->request || news->host_has_it ? add_plan(job, news, err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

static json_t *list_conflicts(const struct job *job)
{
    json_t *paths = json_object();
    LIST_EACH(folder, &job->folders) {
        AUTO_FREE char *printable = text_printable(folder->view->folder);
        JSON_EACH(conflict, json_object_get(folder->files, "conflicts")) {
            AUTO_FREE char *path = path_join(printable, json_get_text(conflict, "path"));
            json_object_set_new(paths, path, json_true());
        }
    }
    return paths;
}

static int settle_files(struct job *job, struct error *err)
{
    AUTO_JSON json_t *conflicts = list_conflicts(job);
    job->settled = json_object();
    LIST_EACH(plan, &job->plans) {
        int r = committed_settle_for_plan(plan, conflicts, job->settled, err);
        if (r < 0)
            return r;
    }
    return json_object_size(job->settled) > 0 ? prepare_files(job, err) : 0;
}

/* A folder that is left out comes after all if commits change it. git would otherwise show their files as deleted. */
static int add_turn_for_commits(struct job *job, size_t index, const struct strv *committed, struct error *err)
{
    const struct job_folder *first = &job->folders.items[index];
    struct job_folder second = { .view = first->view, .is_for_commits = true };
    STRV_EACH(path, committed) {
        if (git_view_of(&job->views, path) != first->view || json_object_get(job->settled, path))
            continue;
        AUTO_FREE char *folder = left_out_folder_of(first->files, git_path_in_view(first->view, path));
        if (folder && !strv_contains(&second.paths, folder))
            strv_add(&second.paths, folder);
    }
    if (second.paths.len == 0)
        return 0;
    LIST_ADD(&job->folders, second);
    return merge_files(job, &job->folders.items[job->folders.len - 1], true, NULL, err);
}

static int prepare_committed_files(struct job *job, struct error *err)
{
    int r = settle_files(job, err);
    if (r < 0)
        return r;
    bool leaves_out = false;
    LIST_EACH(folder, &job->folders)
        leaves_out = leaves_out || json_array_size(json_object_get(folder->files, "uncovered")) > 0;
    AUTO_STRV struct strv committed = { 0 };
    for (size_t i = 0; leaves_out && r >= 0 && i < job->plans.len; i++)
        r = committed_list_paths(&job->plans.items[i], &committed, err);
    for (size_t i = 0; r >= 0 && i < job->views.list.len; i++)
        r = add_turn_for_commits(job, i, &committed, err);
    return r;
}

int job_prepare(struct job *job, struct error *err)
{
    int r = private_views_open(job->sandbox, &job->views, err);
    if (r < 0)
        return r;
    LIST_EACH(view, &job->views.list) {
        if (access(view->folder, F_OK) < 0 && errno == ENOENT)
            return error_set(
                err, -ENOENT,
                "%s is gone, and sandbox '%s' has a copy of that path. If you have moved the folder, move it "
                "back until the work is applied",
                view->folder, job->sandbox->name);
        LIST_ADD(&job->folders, { .view = view });
    }
    r = job->request ? prepare_files(job, err) : 0;
    if (r < 0 || names_paths(job))
        return r;
    r = prepare_commits(job, err);
    if (r < 0 && !err->refused)
        return error_wrap(err, r, "cannot bring the commits ('kitbox apply %s -- .' brings files alone)",
                          job->sandbox->name);
    return r < 0 || !job->request ? r : prepare_committed_files(job, err);
}

static bool writes_files(const struct job *job, const struct job_folder *folder)
{
    JSON_EACH(change, json_object_get(folder->files, "changes"))
        if (job->request->include_held || !json_get_bool(change, "held"))
            return true;
    return false;
}

static bool writes_commits(const struct job *job)
{
    LIST_EACH(plan, &job->plans)
        if (git_plan_writes(plan))
            return true;
    return false;
}

bool job_writes(const struct job *job)
{
    LIST_EACH(folder, &job->folders)
        if (writes_files(job, folder))
            return true;
    return writes_commits(job);
}

static int write_files(const struct job *job, struct job_folder *folder, bool is_approved, struct error *err)
{
    AUTO_FREE char *state = xstrdup(json_get_text(folder->files, "state"));
    int r = merge_files(job, folder, false, is_approved ? state : NULL, err);
    if (r == -EAGAIN)
        return error_refuse(err, "sandbox '%s' has changed its files since they were shown; apply again",
                            job->sandbox->name);
    if (r < 0)
        return r;
    const json_t *conflict = json_array_get(json_object_get(folder->files, "conflicts"), 0);
    if (conflict)
        return error_refuse(err, "%s has just come into conflict (%s), so nothing was written in %s",
                            json_get_text(conflict, "path"), json_get_text(conflict, "why"), folder->view->folder);
    folder->checkpoint = json_get_int(folder->files, "checkpoint");
    return 0;
}

/* A workspace gets its checkpoint when its files are merged. A git folder that lies elsewhere has none to merge. */
static int protect_repository(const struct job *job, struct job_folder *folder, struct error *err)
{
    const char *path = folder->view->folder;
    json_t *record = checkpoint_new_record(CHECKPOINT_APPLY, job->time_ms, job->sandbox);
    checkpoint_note_settled(record, path, NULL);
    struct checkpoint_call call = { json_pack("{s:s, s:o}", "op", "take", "record", record), path };
    AUTO_JSON json_t *result = NULL;
    int r = checkpoint_call(&call, &result, err);
    if (r < 0)
        return error_wrap(err, r, "cannot take a checkpoint of %s", path);
    folder->checkpoint = json_get_int(result, "checkpoint");
    return 0;
}

static int write_folders(struct job *job, bool is_approved, struct error *err)
{
    job->time_ms = realtime_ms();
    LIST_EACH(folder, &job->folders) {
        int r = folder->view->is_repository && writes_commits(job) ? protect_repository(job, folder, err) : 0;
        if (r < 0)
            return r;
    }
    LIST_EACH(folder, &job->folders) {
        int r = folder->files ? write_files(job, folder, is_approved, err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

static int deliver_all(const struct job *job, int (*step)(const struct git_plan *plan, struct error *err),
                       struct error *err)
{
    LIST_EACH(plan, &job->plans) {
        int r = step(plan, err);
        if (r < 0)
            return error_wrap(err, r, "cannot bring the commits of %s", plan->news->label);
    }
    return 0;
}

/* What waits for --include-held must be news to the next apply too. */
static void withhold_refs(struct job *job, const struct git_plan *plan)
{
    JSON_EACH_KEY(name, id, plan->waiting)
        git_states_withhold(&job->states, &job->views, plan->news->git_dir, name, json_string_value(id));
    LIST_EACH(tree, &plan->news->trees)
        if (plan->trees[tree_index].head_waits)
            git_states_withhold(&job->states, &job->views, tree->its_git_dir, "HEAD", tree->base_head);
}

/* The objects go first, so that one which git rejects stops the job before any file has changed. */
int job_carry_out(struct job *job, bool is_approved, struct error *err)
{
    int r = deliver_all(job, deliver_objects, err);
    if (r < 0)
        return r;
    r = job->request ? write_folders(job, is_approved, err) : 0;
    if (r < 0)
        return r;
    r = deliver_all(job, deliver_refs, err);
    if (r < 0 || !job->request || names_paths(job))
        return r;
    seen_forget(job->sandbox);
    LIST_EACH(plan, &job->plans)
        withhold_refs(job, plan);
    return git_states_mark_applied(job->sandbox, &job->views, &job->states, err);
}
