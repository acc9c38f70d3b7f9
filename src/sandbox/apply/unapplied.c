#include "sandbox/apply/unapplied.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "sandbox/apply/committed.h"
#include "sandbox/apply/left_out.h"
#include "sandbox/apply/report.h"
#include "sandbox/clone/fetch.h"
#include "store/paths.h"
#include "workspace/private_files.h"
#include "workspace/workspace.h"

static void add_loss(struct buf *losses, const char *what, const char *place, const struct strv *names)
{
    AUTO_FREE char *list = report_names(names);
    AUTO_FREE char *line = xasprintf("%s in %s: %s", what, place, list), *printable = text_printable(line);
    if (names->len > 0)
        buf_printf(losses, "\n  %s", printable);
}

/* `settled` has the host's paths, printable. */
static bool is_settled(const json_t *settled, const char *folder, const json_t *change)
{
    AUTO_FREE char *printable = text_printable(folder);
    AUTO_FREE char *path = path_join(printable, json_get_text(change, "path"));
    AUTO_FREE char *from = path_join(printable, json_get_str(change, "from") ?: json_get_text(change, "path"));
    return json_object_get(settled, path) && json_object_get(settled, from);
}

static void add_files(const struct sandbox *sandbox, const struct private_view *view, const json_t *files,
                      const json_t *settled, struct buf *losses)
{
    AUTO_STRV struct strv plain = { 0 }, held = { 0 };
    JSON_EACH(change, json_object_get(files, "changes"))
        if (!is_settled(settled, view->folder, change))
            strv_add(json_get_bool(change, "held") ? &held : &plain, json_get_text(change, "path"));
    add_loss(losses, "files", view->folder, &plain);
    add_loss(losses, "files that need --include-held", view->folder, &held);
    AUTO_STRV struct strv ignored = { 0 }, uncovered = { 0 };
    left_out_list_changed(sandbox, view->folder, files, &ignored, &uncovered);
    add_loss(losses, "folders past a limit, which apply takes only by name,", view->folder, &uncovered);
    AUTO_FREE char *names = report_names(&ignored);
    if (ignored.len > 0 && losses->len == 0)
        notice("large ignored folders do not count as work, and go with sandbox '%s': %s", sandbox->name, names);
}

/* Returns whether the host has all that `id` leads to, under any name. */
static bool host_reaches(const struct news *news, const char *id)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_BUF struct buf missing = { 0 };
    return news->host_has_it &&
           git_run(news_host(news), ARGV("rev-list", "--objects", "--max-count=1", id, "--not", "--all"),
                   (struct git_call){ .output = &missing }, &ignored) >= 0 &&
           missing.len == 0;
}

/* A branch is safe once the host has its commits. Any other ref must be there itself, since its name is part of the work. */
static bool is_safe(const struct sandbox *sandbox, const struct news *news, const char *name, const char *id)
{
    AUTO_FREE char *aside = plan_aside_name(sandbox, name);
    if (streq(json_get_str(news->host_refs, aside), id))
        return true;
    return after_prefix(name, "refs/heads/") && host_reaches(news, id);
}

static void name_commits(const struct sandbox *sandbox, const struct news *news, struct strv *names)
{
    if (news->problem)
        strv_add(names, news->problem);
    /* Each question runs git, and a few names are enough to refuse. */
    JSON_EACH_KEY(name, id, news->refs)
        if (names->len < REPORT_NAMES_SHOWN && !is_safe(sandbox, news, name, json_string_value(id)))
            strv_add(names, plan_short_name(name));
    JSON_EACH_KEY(id, kind, news->commits)
        if (names->len < REPORT_NAMES_SHOWN && !host_reaches(news, id))
            strv_add_owned(names, xasprintf("%s %.12s", json_string_value(kind), id));
}

/* Whether the sandbox has made a .git, or a record of a worktree, that points out of its workspaces. */
static bool reaches_into_root(const struct sandbox *sandbox, const struct git_states *states)
{
    JSON_EACH_KEY(tree, git_dir, json_object_get(states->now, "trees"))
        if (!json_equal(git_dir, json_object_get(json_object_get(states->start, "trees"), tree)) &&
            !workspaces_hold_inside(sandbox, json_string_value(git_dir)))
            return true;
    JSON_EACH_KEY(git_dir, dir, json_object_get(states->now, "dirs")) {
        const char *back = json_get_str(dir, "back");
        if (back && !streq(back, json_get_str(git_state_dir(states->start, git_dir), "back")) &&
            !workspaces_hold_inside(sandbox, back))
            return true;
    }
    return false;
}

/* The paths are printable, as those of the changes are. One with a backslash could stand for two, and is passed over. */
static json_t *find_settled(const struct private_views *views, const news_list *news_found)
{
    AUTO_JSON json_t *settled = json_object();
    LIST_EACH(news, news_found)
        committed_settle_on_host(views, news, settled);
    json_t *printable = json_object();
    JSON_EACH_KEY(path, hex, settled) {
        AUTO_FREE char *key = text_printable(path);
        if (!strchr(key, '\\'))
            json_object_set(printable, key, hex);
    }
    return printable;
}

static int add_work(const struct sandbox *sandbox, const struct private_views *views, const struct git_states *states,
                    struct buf *losses, struct error *err)
{
    AUTO_JSON json_t *lists = json_array();
    AUTO_STRV struct strv left_out = { 0 };
    LIST_EACH(view, &views->list) {
        json_t *files = NULL;
        int r = view->is_repository ? 0 : private_files_list(sandbox, view->folder, view->fd, &files, err);
        if (r < 0)
            return r;
        left_out_list_paths(view->folder, files, &left_out);
        json_array_append_new(lists, files ?: json_null());
    }
    AUTO_NEWS news_list news_found = { 0 };
    int r = news_find(sandbox, views, states, &left_out, &news_found, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *settled = find_settled(views, &news_found);
    LIST_EACH(view, &views->list)
        add_files(sandbox, view, json_array_get(lists, view_index), settled, losses);
    LIST_EACH(news, &news_found) {
        AUTO_STRV struct strv names = { 0 };
        name_commits(sandbox, news, &names);
        add_loss(losses, "commits", news->label, &names);
    }
    return 0;
}

/* Returns whether the sandbox must be asked about its root. Without `losses`, it finds out only that. */
static int examine_views(const struct sandbox *sandbox, struct buf *losses, struct error *err)
{
    AUTO_PRIVATE_VIEWS struct private_views views = PRIVATE_VIEWS_INIT;
    int r = private_views_open(sandbox, &views, err);
    if (r < 0)
        return r;
    AUTO_GIT_STATES struct git_states states = { 0 };
    r = git_states_load(sandbox, &views, &states, err);
    if (r < 0)
        return r;
    r = losses ? add_work(sandbox, &views, &states, losses, err) : 0;
    return r < 0 ? r : reaches_into_root(sandbox, &states);
}

int private_list_commits(const struct sandbox *sandbox, const struct private_views *views, const struct strv *left_out,
                         json_t *ret, struct error *err)
{
    AUTO_GIT_STATES struct git_states states = { 0 };
    int r = git_states_load(sandbox, views, &states, err);
    if (r < 0)
        return r;
    AUTO_NEWS news_list news_found = { 0 };
    r = news_find(sandbox, views, &states, left_out, &news_found, err);
    if (r < 0)
        return r;
    LIST_EACH(news, &news_found) {
        AUTO_STRV struct strv names = { 0 };
        name_commits(sandbox, news, &names);
        /* What is only fetched or held back is safe from `rm`, but not applied. */
        JSON_EACH_KEY(name, id, news->refs)
            strv_add(&names, plan_short_name(name));
        strv_sort_unique(&names);
        AUTO_FREE char *list = report_names(&names), *printable = text_printable(list);
        if (names.len > 0)
            json_object_set_new_nocheck(ret, news->git_dir, json_string(printable));
    }
    return 0;
}

static int add_root(const struct sandbox *sandbox, struct buf *losses, struct error *err)
{
    LIST_EACH(workspace, &sandbox->settings.workspaces) {
        int r = workspace->read_only ? 0 : clone_list_work_in_root(sandbox, workspace->path, losses, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* For a sandbox whose settings cannot all be read, only its folder tells. */
static int check_damaged(const struct sandbox *sandbox, struct error *err)
{
    AUTO_FREE char *relative = path_of_sandbox(sandbox->id), *folder = path_in_data(relative);
    AUTO_STRV struct strv names = { 0 };
    list_dir_at(AT_FDCWD, folder, &names);
    STRV_EACH(name, &names)
        if (after_prefix(name, VIEW_FOLDER_PREFIX))
            return error_refuse(
                err,
                "the record of sandbox '%s' is damaged or from a newer kitbox, so its private copy "
                "cannot be checked for work. What it changed lies in %s/%s; 'kitbox rm -f %s' discards it",
                sandbox->name, folder, name, sandbox->name);
    return 0;
}

int private_check_applied(const struct sandbox *sandbox, struct error *err)
{
    /* An ephemeral one is being removed already. */
    if (sandbox->settings.ephemeral)
        return 0;
    if (sandbox->settings_are_lost || sandbox->settings_are_partial)
        return check_damaged(sandbox, err);
    if (!sandbox->settings.is_private)
        return 0;
    const char *name = sandbox->name;
    AUTO_BUF struct buf losses = { 0 };
    int r = examine_views(sandbox, &losses, err);
    if (r > 0)
        r = add_root(sandbox, &losses, err);
    if (r < 0)
        return error_wrap(err, r, "cannot tell whether sandbox '%s' holds work ('kitbox rm -f %s' discards it)", name,
                          name);
    if (losses.len == 0)
        return 0;
    return error_refuse(err,
                        "sandbox '%s' holds work that is not applied:%s\nSee it with 'kitbox diff %s', take it with "
                        "'kitbox apply %s', or discard it with 'kitbox rm -f %s'",
                        name, buf_str(&losses), name, name, name);
}

int private_check_root(const struct sandbox *sandbox, struct error *err)
{
    if (!sandbox->settings.is_private)
        return 0;
    AUTO_BUF struct buf losses = { 0 };
    int r = examine_views(sandbox, NULL, err);
    if (r > 0)
        r = add_root(sandbox, &losses, err);
    if (r < 0)
        return error_wrap(err, r, "cannot tell whether sandbox '%s' has work in its root (-f discards it)",
                          sandbox->name);
    if (losses.len == 0)
        return 0;
    return error_refuse(err, "sandbox '%s' has work in its root, which only -f discards:%s", sandbox->name,
                        buf_str(&losses));
}
