/* From workspaces to shares. Rules are gathered by host path, and each share gets all that lie within it. */
#include <libgen.h>
#include <limits.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/warnings.h"
#include "store/builtin.h"
#include "workspace/git.h"
#include "workspace/hide.h"
#include "workspace/login_guard.h"
#include "workspace/workspace.h"

enum {
    MAX_LINKS = 40
};

/* `rules` maps a path, which need not be UTF-8, to the strictest cover asked for. */
static void add_rule(json_t *rules, const char *path, enum cover_kind kind)
{
    json_object_set_new_nocheck(rules, path, json_integer(MAX(json_get_int(rules, path), (json_int_t)kind)));
}

/* Pins each link in `path`, and appends where it leads to `targets`. */
static void pin_links_in(json_t *rules, const char *path, struct strv *targets)
{
    AUTO_FREE char *prefix = xstrdup(path);
    for (char *slash; (slash = strrchr(prefix, '/'));) {
        char target[PATH_MAX] = "";
        bool is_link = readlink(prefix, target, sizeof target - 1) > 0;
        *slash = '\0';
        if (!is_link)
            continue;
        AUTO_FREE char *parent = realpath(*prefix ? prefix : "/", NULL);
        if (!parent)
            continue;
        AUTO_FREE char *link = path_join(parent, slash + 1);
        add_rule(rules, link, COVER_PINNED);
        strv_add_owned(targets, target[0] == '/' ? xstrdup(target) : path_join(parent, target));
    }
}

/*
 * Covers what `path` leads to, if anything. A sandbox that replaced a link on the way could make the same path lead to
 * files of its own, so each such link is pinned.
 */
static void add_rule_through_links(json_t *rules, const char *path, enum cover_kind kind)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real)
        return;
    add_rule(rules, real, kind);
    if (streq(real, path))
        return;
    /* The list grows as it is read, since a link's target may lead through more links. */
    AUTO_STRV struct strv paths = { 0 };
    strv_add(&paths, path);
    for (size_t i = 0; i < MIN(paths.len, MAX_LINKS); i++)
        pin_links_in(rules, paths.items[i], &paths);
}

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
        add_rule_through_links(rules, folder, COVER_HIDDEN);
    }
    AUTO_FREE char *programs = dir_program("kitbox");
    add_rule(rules, dirname(programs), COVER_READ_ONLY);
    /* The built-in Kits need no approval and their recipes run on the host, so a sandbox must not change them. */
    AUTO_FREE char *kits = builtin_folder();
    if (kits)
        add_rule(rules, kits, COVER_READ_ONLY);

    /* Seen only in a workspace of "/". They hold the host's processes, devices and daemons. */
    static const char *const live_folders[] = { "/dev", "/proc", "/run", "/sys" };
    TABLE_EACH(folder, live_folders)
        add_rule_through_links(rules, *folder, COVER_HIDDEN);
    if (env_get(ENV_XDG_RUNTIME_DIR))
        add_rule_through_links(rules, env_get(ENV_XDG_RUNTIME_DIR), COVER_HIDDEN);
    return 0;
}

static int protect_logins(const struct settings *settings, json_t *rules, struct error *err)
{
    AUTO_STRV struct strv paths = { 0 };
    int r = login_guard_list_hidden(settings, &paths, err);
    if (r < 0)
        return r;
    STRV_EACH(path, &paths)
        add_rule_through_links(rules, path, COVER_HIDDEN);
    return 0;
}

/*
 * Makes the hooks read-only, since the host's git runs them. So are the records of linked worktrees outside the
 * workspaces: the sandbox's git cannot see those folders, would take them for deleted, and would prune the records.
 */
static void protect_repository(const struct settings *settings, const char *git_dir, json_t *rules)
{
    AUTO_FREE char *hooks = path_join(git_dir, "hooks"), *real = realpath(hooks, NULL);
    if (streq(real, hooks))
        add_rule(rules, hooks, COVER_READ_ONLY);

    AUTO_FREE char *records = path_join(git_dir, "worktrees");
    AUTO_STRV struct strv names = { 0 };
    list_dir_at(AT_FDCWD, records, &names);
    STRV_EACH(name, &names) {
        AUTO_FREE char *record = path_join(records, name), *real_record = realpath(record, NULL);
        AUTO_FREE char *worktree = git_read_pointer(record, "gitdir", "");
        if (worktree && streq(real_record, record) && !workspaces_hold(settings, worktree))
            add_rule(rules, record, COVER_READ_ONLY);
    }
}

static void warn_of_unmatched(const struct sandbox *sandbox, const struct strv *globs)
{
    AUTO_STRV struct strv messages = { 0 };
    STRV_EACH(glob, globs)
        strv_add_owned(&messages, xasprintf("--hide %s matches nothing in sandbox '%s'; a file made later stays "
                                            "visible until a restart",
                                            glob, sandbox->name));
    warnings_set_conditions(sandbox->id, sandbox->name, "hide", &messages);
}

static int hide_matches(const struct sandbox *sandbox, const json_t *folders, json_t *rules, struct error *err)
{
    AUTO_STRV struct strv sources = { 0 }, found = { 0 }, unmatched = { 0 };
    JSON_EACH(folder, folders)
        if (!json_get_bool(folder, "implied"))
            strv_add(&sources, json_get_text(folder, "source"));
    int r = hide_find(&sandbox->settings.hide, &sources, &found, &unmatched, err);
    warn_of_unmatched(sandbox, &unmatched);
    if (r < 0)
        return r;

    STRV_EACH(path, &found) {
        add_rule_through_links(rules, path, COVER_HIDDEN);
        JSON_EACH(folder, folders)
            if (path_is_within(json_get_text(folder, "source"), path))
                return error_refuse(err, "--hide matches %s, but %s is shared as a workspace; drop one of the two",
                                    path, json_get_text(folder, "source"));
    }
    return 0;
}

/* Pins the folders between `source` and `path`. Returns false if one of them is hidden, and `path` with it. */
static bool pin_parents(const json_t *rules, const char *source, const char *path, json_t *covers)
{
    AUTO_STRV struct strv parents = { 0 };
    for (const char *slash = path + strlen(source); (slash = strchr(slash + 1, '/'));)
        strv_add_owned(&parents, xstrndup(path, (size_t)(slash - path)));
    STRV_EACH(parent, &parents)
        if (json_get_int(rules, parent) == COVER_HIDDEN)
            return false;
    STRV_EACH(parent, &parents)
        add_rule(covers, parent, COVER_PINNED);
    return true;
}

static int add_covers(const json_t *rules, struct share *share, struct error *err)
{
    AUTO_JSON json_t *covers = json_object();
    JSON_EACH_KEY(path, kind, rules) {
        if (!path_is_within(path, share->source) || streq(path, share->source))
            continue;
        if (pin_parents(rules, share->source, path, covers))
            add_rule(covers, path, (enum cover_kind)json_integer_value(kind));
    }

    AUTO_STRV struct strv paths = { 0 };
    JSON_EACH_KEY(path, kind, covers)
        if (!share->read_only || json_integer_value(kind) == COVER_HIDDEN)
            strv_add(&paths, path);
    if (paths.len > ISOLATE_MAX_COVERS)
        return error_set(err, -E2BIG, "%s has %zu paths to hide or protect, past the limit of %d; hide whole folders",
                         share->source, paths.len, ISOLATE_MAX_COVERS);
    strv_sort_unique(&paths);
    share->covers = xcalloc(paths.len + 1, sizeof *share->covers);
    size_t skipped = streq(share->source, "/") ? 1 : strlen(share->source) + 1;
    STRV_EACH(path, &paths)
        share->covers[share->cover_count++] =
            (struct cover){ xstrdup(path + skipped), (enum cover_kind)json_get_int(covers, path) };
    return 0;
}

static int add_share(const json_t *folder, const char *target, const json_t *rules, struct isolate_spec *spec,
                     struct error *err)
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
    int r = add_covers(rules, &share, err);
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
    add_rule(rules, source, read_only ? COVER_READ_ONLY : COVER_PINNED);
    AUTO_FREE char *git_dir = json_get_bool(folder, "implied") ? xstrdup(source) : path_join(source, ".git");
    if (!read_only)
        protect_repository(settings, git_dir, rules);
}

/*
 * Each folder appears at its host path. A workload may want the first workspace elsewhere, at WORKSPACE_DIR. That one, and
 * any that lies within it, then appears there as well.
 */
int workspaces_add_shares(const struct sandbox *sandbox, struct isolate_spec *spec, struct error *err)
{
    const char *first = workspace_target(workspaces_first(&sandbox->settings));
    if (!first)
        return 0;
    AUTO_JSON json_t *folders = list_folders(sandbox), *rules = json_object();
    JSON_EACH(folder, folders)
        protect_folder(&sandbox->settings, folder, rules);
    if (sandbox->settings.clone)
        add_rule(rules, workspaces_first(&sandbox->settings), COVER_HIDDEN);
    int r = protect_kitbox(&sandbox->settings, rules, err);
    if (r < 0)
        return r;
    r = protect_logins(&sandbox->settings, rules, err);
    if (r < 0)
        return r;
    r = hide_matches(sandbox, folders, rules, err);
    if (r < 0)
        return r;

    const char *second_place = json_get_str(json_object_get(sandbox->plan, "env"), "WORKSPACE_DIR");
    JSON_EACH(folder, folders) {
        const char *target = workspace_target(json_get_text(folder, "path"));
        r = add_share(folder, target, rules, spec, err);
        if (r < 0)
            return r;
        if (!second_place || streq(second_place, first) || !path_is_within(target, first))
            continue;
        AUTO_FREE char *again = xasprintf("%s%s", second_place, target + strlen(first));
        r = add_share(folder, again, rules, spec, err);
        if (r < 0)
            return r;
    }
    return 0;
}
