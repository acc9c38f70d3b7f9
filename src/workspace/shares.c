/* From workspaces to shares. Rules are gathered by host path, and each share gets all that lie within it. */
#include <libgen.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/warnings.h"
#include "guard/client.h"
#include "store/builtin.h"
#include "workspace/git.h"
#include "workspace/guards.h"
#include "workspace/hide.h"
#include "workspace/login_guard.h"
#include "workspace/rules.h"
#include "workspace/share_covers.h"
#include "workspace/watch.h"
#include "workspace/workspace.h"

/*
 * Only what exists can be covered. So a state folder that would lie in a workspace is made first, or the sandbox could
 * make it, and fill it with approvals of its own.
 */
static int protect_kitbox(const struct settings *settings, json_t *rules, struct error *err)
{
    AUTO_STRV struct strv folders = { 0 };
    workspaces_state_folders(&folders);
    STRV_EACH(folder, &folders) {
        AUTO_FREE char *real = path_resolve(folder);
        if (workspaces_hold(settings, real) || workspaces_hold(settings, folder)) {
            int r = make_dirs(folder, 0700);
            if (r < 0)
                return error_code(err, r, "cannot make %s, to hide it from the sandbox", folder);
        }
        rules_add_through_links(rules, folder, COVER_HIDDEN);
    }
    AUTO_FREE char *programs = dir_program("kitbox");
    rules_add(rules, dirname(programs), COVER_READ_ONLY);
    /* The built-in Kits need no approval and their recipes run on the host, so a sandbox must not change them. */
    AUTO_FREE char *kits = builtin_folder();
    if (kits)
        rules_add(rules, kits, COVER_READ_ONLY);

    /* Seen only in a workspace of "/". They hold the host's processes, devices and daemons. */
    static const char *const live_folders[] = { "/dev", "/proc", "/run", "/sys" };
    TABLE_EACH(folder, live_folders)
        rules_add_through_links(rules, *folder, COVER_HIDDEN);
    if (env_get(ENV_XDG_RUNTIME_DIR))
        rules_add_through_links(rules, env_get(ENV_XDG_RUNTIME_DIR), COVER_HIDDEN);
    return 0;
}

static int protect_logins(const struct settings *settings, json_t *rules, struct error *err)
{
    AUTO_STRV struct strv paths = { 0 };
    int r = login_guard_list_hidden(settings, &paths, err);
    if (r < 0)
        return r;
    STRV_EACH(path, &paths)
        rules_add_through_links(rules, path, COVER_HIDDEN);
    return 0;
}

/*
 * The records of linked worktrees outside the workspaces are read-only. The sandbox's git cannot see those folders, would
 * take them for deleted, and would prune the records.
 */
static void protect_worktree_records(const struct settings *settings, const char *git_dir, json_t *rules)
{
    AUTO_FREE char *records = path_join(git_dir, "worktrees");
    AUTO_STRV struct strv names = { 0 };
    list_dir_at(AT_FDCWD, records, &names);
    STRV_EACH(name, &names) {
        AUTO_FREE char *record = path_join(records, name), *real_record = realpath(record, NULL);
        AUTO_FREE char *worktree = git_read_pointer(record, "gitdir", "");
        if (worktree && streq(real_record, record) && !workspaces_hold(settings, worktree))
            rules_add(rules, record, COVER_READ_ONLY);
    }
}

static void warn_of_unmatched(const struct sandbox *sandbox, const struct strv *globs, bool by_name)
{
    AUTO_STRV struct strv messages = { 0 };
    STRV_EACH(glob, globs)
        strv_add_owned(&messages,
                       xasprintf("--hide %s matches nothing in sandbox '%s'; a file made later %s", glob, sandbox->name,
                                 by_name ? "will be hidden" : "stays visible until a restart"));
    warnings_set_conditions(sandbox->id, sandbox->name, "hide", &messages);
}

/* Those that exist now. The guard finds others by name, but not the targets of links. */
static int hide_matches(const struct sandbox *sandbox, const json_t *folders, struct git_guard *git, struct error *err)
{
    AUTO_STRV struct strv found = { 0 }, unmatched = { 0 };
    int r = hide_find(&sandbox->settings.hide, &git->plan->glob_folders, &found, &unmatched, err);
    warn_of_unmatched(sandbox, &unmatched, git->has_fuse);
    if (r < 0)
        return r;

    STRV_EACH(path, &found) {
        rules_add_through_links(git->rules, path, COVER_HIDDEN);
        JSON_EACH(folder, folders)
            if (path_is_within(json_get_text(folder, "source"), path))
                return error_refuse(err, "--hide matches %s, but %s is shared as a workspace; drop one of the two",
                                    path, json_get_text(folder, "source"));
    }
    return 0;
}

/* Whether the user has asked for something in this folder that only a guard can hold by name. */
static bool has_named_rules(const struct settings *settings, const json_t *folder)
{
    const char *source = json_get_text(folder, "source");
    if (json_get_bool(folder, "implied"))
        return false;
    if (settings->hide.len > 0)
        return true;
    LIST_EACH(workspace, &settings->workspaces)
        if (workspace->read_only && !json_get_bool(folder, "readOnly") && path_is_within(workspace->path, source))
            return true;
    return false;
}

static int add_share(const struct settings *settings, const json_t *folder, const char *target,
                     const struct git_guard *git, struct isolate_spec *spec, struct error *err)
{
    struct stat st;
    bool owned = stat(json_get_text(folder, "source"), &st) == 0 && st.st_uid - IDMAP_ROOT_BASE >= IDMAP_SIZE;
    struct share share = {
        .source = xstrdup(json_get_text(folder, "source")),
        .target = xstrdup(target),
        .read_only = json_get_bool(folder, "readOnly"),
        .uid = owned ? st.st_uid : 0,
        .gid = owned ? st.st_gid : 0,
    };
    share.guard.serves_work_tree = git->has_fuse && has_named_rules(settings, folder);
    /* The index of a linked worktree lies in its repository, and must show hidden files as unchanged. */
    share.guard.serves_all = share.guard.serves_work_tree || (git->has_fuse && settings->hide.len > 0);
    int r = share_covers_add(&share, git, err);
    isolate_spec_add(spec, share);
    return r;
}

static void add_folder(json_t *folders, const char *path, const char *source, bool read_only, bool implied)
{
    json_array_append_new(folders, json_pack("{s:s, s:o, s:b, s:b}", "path", path, "source",
                                             json_string_nocheck(source), "readOnly", read_only, "implied", implied));
}

/* The workspaces, with the clone in place of its original, and the repositories of linked worktrees. */
static json_t *list_folders(const struct sandbox *sandbox)
{
    json_t *folders = json_array();
    AUTO_JSON json_t *repositories = json_object();
    LIST_EACH(workspace, &sandbox->settings.workspaces) {
        const char *path = workspace->path, *repository = workspace->repository;
        bool read_only = workspace->read_only;
        if (workspace_is_passed_over(sandbox, workspace_index))
            continue;
        AUTO_FREE char *clone = workspace_index == 0 ? clone_path(sandbox) : NULL;
        add_folder(folders, path, clone ?: path, read_only, false);
        if (repository && !clone && !workspaces_hold(&sandbox->settings, repository))
            json_object_set_new(repositories, repository,
                                json_boolean(!read_only || json_get_bool(repositories, repository)));
    }
    JSON_EACH_KEY(repository, writable, repositories)
        add_folder(folders, repository, repository, json_is_false(writable), true);
    return folders;
}

static void protect_folder(const struct settings *settings, const json_t *folder, json_t *rules)
{
    const char *source = json_get_text(folder, "source");
    bool read_only = json_get_bool(folder, "readOnly");
    rules_add(rules, source, read_only ? COVER_READ_ONLY : COVER_PINNED);
    AUTO_FREE char *git_dir = json_get_bool(folder, "implied") ? xstrdup(source) : path_join(source, ".git");
    if (!read_only)
        protect_worktree_records(settings, git_dir, rules);
}

/* Nothing but the sandbox changes a clone, so there a mount holds as well as a name does. */
static int choose_guard(const struct settings *settings, const json_t *folders, bool *ret_has_fuse, struct error *err)
{
    AUTO_ERROR struct error why = { 0 };
    *ret_has_fuse = !settings->no_guard && guard_check_device(&why) == 0;
    if (*ret_has_fuse || settings->no_guard)
        return 0;
    JSON_EACH(folder, folders)
        if (has_named_rules(settings, folder) && !settings_clone_workspace(settings, folder_index))
            return error_refuse(
                err,
                "%s needs FUSE to hold while you change files on the host, and kitbox %s. With "
                "--no-guard it holds only for the files that exist at the start, until you replace them",
                settings->hide.len > 0 ? "--hide" : "a :ro folder within a writable one", why.message);
    return 0;
}

static int gather_rules(const struct sandbox *sandbox, const json_t *folders, struct git_guard *git, struct error *err)
{
    JSON_EACH(folder, folders) {
        protect_folder(&sandbox->settings, folder, git->rules);
        if (!json_get_bool(folder, "implied"))
            strv_add(&git->plan->glob_folders, json_get_text(folder, "source"));
    }
    STRV_EACH(glob, &sandbox->settings.hide)
        strv_add(&git->plan->globs, glob);
    if (sandbox->settings.clone)
        rules_add(git->rules, workspaces_first(&sandbox->settings), COVER_HIDDEN);
    int r = protect_kitbox(&sandbox->settings, git->rules, err);
    if (r < 0)
        return r;
    r = protect_logins(&sandbox->settings, git->rules, err);
    return r < 0 ? r : hide_matches(sandbox, folders, git, err);
}

/*
 * The host's git never runs in a clone or a private copy. Those and read-only folders are searched only for the indexes
 * in which hidden files are to look unchanged.
 */
static void sort_folders(const struct settings *settings, const json_t *folders, const struct git_guard *git,
                         struct strv *guarded, struct strv *searched)
{
    JSON_EACH(folder, folders) {
        const char *source = json_get_text(folder, "source");
        bool is_guarded = !json_get_bool(folder, "readOnly") && !settings->no_guard && !settings->is_private &&
                          !settings_clone_workspace(settings, folder_index);
        strv_add(is_guarded ? guarded : &git->plan->unguarded, source);
        if (is_guarded || (git->has_fuse && settings->hide.len > 0))
            strv_add(searched, source);
    }
}

static json_t *closed_paths(const json_t *rules)
{
    json_t *closed = json_object();
    JSON_EACH_KEY(path, kind, rules)
        if (json_integer_value(kind) > COVER_PINNED)
            json_object_set_new_nocheck(closed, path, json_true());
    return closed;
}

/*
 * Each folder appears at its host path. A workload may want the first workspace elsewhere, at WORKSPACE_DIR. That one, and
 * any that lies within it, then appears there as well.
 */
static int add_shares(const struct sandbox *sandbox, const json_t *folders, const struct git_guard *git,
                      struct isolate_spec *spec, struct error *err)
{
    const char *first = workspace_target(workspaces_first(&sandbox->settings));
    const char *second_place = json_get_str(json_object_get(sandbox->plan, "env"), "WORKSPACE_DIR");
    JSON_EACH(folder, folders) {
        const char *target = workspace_target(json_get_text(folder, "path"));
        int r = add_share(&sandbox->settings, folder, target, git, spec, err);
        if (r < 0)
            return r;
        if (!second_place || streq(second_place, first) || !path_is_within(target, first))
            continue;
        AUTO_FREE char *again = xasprintf("%s%s", second_place, target + strlen(first));
        r = add_share(&sandbox->settings, folder, again, git, spec, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int start_guards(const struct sandbox *sandbox, const struct git_guard *git, struct isolate_spec *spec,
                        struct error *err)
{
    struct guard_plan *plan = git->plan;
    JSON_EACH_KEY(path, kind, git->rules) {
        json_int_t strictness = json_integer_value(kind);
        strv_add(strictness == COVER_HIDDEN   ? &plan->hidden
                 : strictness == COVER_PINNED ? &plan->pinned
                                              : &plan->read_only,
                 path);
    }
    return guards_start(sandbox, plan, spec, err);
}

static int protect_and_share(const struct sandbox *sandbox, const json_t *folders, struct git_guard *git,
                             struct isolate_spec *spec, struct error *err)
{
    AUTO_STRV struct strv guarded = { 0 }, searched = { 0 }, whole = { 0 };
    sort_folders(&sandbox->settings, folders, git, &guarded, &searched);
    AUTO_JSON json_t *skipped = closed_paths(git->rules);
    AUTO_FOUND struct found_repositories found = { 0 };
    watch_search(sandbox, &searched, skipped, &found);
    git->folders = &guarded;
    git_guard_plan(git, &found);
    int r = add_shares(sandbox, folders, git, spec, err);
    if (r == 0)
        r = start_guards(sandbox, git, spec, err);
    for (size_t i = 0; i < spec->share_count; i++)
        if (spec->shares[i].guard.serves_all)
            strv_add(&whole, spec->shares[i].source);
    if (r == 0)
        r = watch_begin(sandbox, git, &whole, skipped, &found, err);
    git->folders = NULL;
    return r;
}

int workspaces_add_shares(const struct sandbox *sandbox, struct isolate_spec *spec, struct error *err)
{
    if (!workspaces_first(&sandbox->settings))
        return 0;
    AUTO_JSON json_t *folders = list_folders(sandbox), *rules = json_object(), *mounts = json_object();
    AUTO_GUARD_PLAN struct guard_plan plan = { 0 };
    struct git_guard git = { .plan = &plan, .rules = rules, .mounts = mounts };
    int r = choose_guard(&sandbox->settings, folders, &git.has_fuse, err);
    if (r == 0)
        r = gather_rules(sandbox, folders, &git, err);
    return r < 0 ? r : protect_and_share(sandbox, folders, &git, spec, err);
}
