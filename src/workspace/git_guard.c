#include "workspace/git_guard.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "guard/globs.h"
#include "workspace/lapse.h"
#include "workspace/repository.h"
#include "workspace/rules.h"

static const char *folder_of(const struct git_guard *guard, const char *path)
{
    const char *innermost = NULL;
    STRV_EACH(shared, guard->folders)
        if (path_is_within(path, shared) && (!innermost || strlen(shared) > strlen(innermost)))
            innermost = shared;
    return innermost;
}

static char *parent_of(const char *path)
{
    return xstrndup(path, (size_t)MAX(strrchr(path, '/') - path, 1));
}

static bool is_real(const char *path, mode_t type)
{
    AUTO_CLOSE int fd = open_without_links(path, O_PATH);
    struct stat st;
    return fd >= 0 && fstat(fd, &st) == 0 && (st.st_mode & S_IFMT) == type;
}

static void add_mount(struct git_guard *guard, const char *path, enum cover_kind kind)
{
    json_object_set_new_nocheck(guard->mounts, path, json_integer(kind));
}

static bool is_served(const struct git_guard *guard, const char *path)
{
    AUTO_FREE char *prefix = xstrdup(path);
    for (char *slash = prefix + strlen(prefix); slash; slash = strrchr(prefix, '/')) {
        *slash = '\0';
        json_int_t kind = json_get_int(guard->mounts, prefix);
        if (kind)
            return kind == COVER_GUARDED;
    }
    return false;
}

/* A mount on a file falls off when the host replaces that, so the guard gets the nearest folder. */
static void serve_around(struct git_guard *guard, const char *path)
{
    const char *top = folder_of(guard, path);
    AUTO_FREE char *folder = xstrdup(path);
    while (!streq(folder, top) && !is_real(folder, S_IFDIR))
        text_replace(&folder, parent_of(folder));
    rules_add(guard->rules, folder, COVER_PINNED);
    if (is_served(guard, folder))
        return;
    add_mount(guard, folder, COVER_GUARDED);
    strv_add(&guard->plan->anchors, folder);
    strv_add(&guard->plan->served_trees, folder);
}

static bool may_hide_within(const struct guard_plan *plan, const char *folder)
{
    CLEANUP(globs_free) struct globs globs = { 0 };
    STRV_EACH(top, &plan->glob_folders)
        STRV_EACH(glob, &plan->globs)
            globs_add(&globs, top, glob, 0);
    bool matches;
    AUTO_FREE bool *state = globs_state_at(&globs, folder, &matches);
    return matches || memchr(state, true, globs.steps.len);
}

static bool is_covered_within(const struct git_guard *guard, const char *objects)
{
    const char *shared = folder_of(guard, objects);
    JSON_EACH_KEY(covered, kind, guard->rules)
        if (json_integer_value(kind) > COVER_PINNED && !path_is_within(shared, covered) &&
            (path_is_within(covered, objects) || path_is_within(objects, covered)))
            return true;
    return false;
}

/* A filesystem that ignores case may lead ".GIT" past a mount at ".git". */
static bool has_other_spelling(const char *path)
{
    AUTO_FREE char *other = xstrdup(path);
    for (char *c = strrchr(other, '/'); *c; c++)
        *c = (char)toupper((unsigned char)*c);
    struct stat st;
    return !streq(other, path) && lstat(other, &st) == 0 && S_ISDIR(st.st_mode);
}

/* objects/info stays with the guard, since the alternates there lead git to other repositories. */
static void serve_git_folder(struct git_guard *guard, const char *folder)
{
    if (has_other_spelling(folder)) {
        serve_around(guard, folder_of(guard, folder));
        return;
    }
    if (!is_served(guard, folder)) {
        add_mount(guard, folder, COVER_GUARDED);
        strv_add(&guard->plan->anchors, folder);
    }
    AUTO_FREE char *objects = path_join(folder, "objects"), *info = path_join(objects, "info");
    if (!is_real(info, S_IFDIR) || is_covered_within(guard, objects) || may_hide_within(guard->plan, objects))
        return;
    add_mount(guard, objects, COVER_UNGUARDED);
    add_mount(guard, info, COVER_GUARDED);
    strv_add(&guard->plan->object_folders, objects);
}

static void freeze_git_folder(struct git_guard *guard, const char *folder)
{
    static const char *const names[] = { "branches", "commondir", "config", "config.worktree", "hooks", "remotes" };
    add_mount(guard, folder, COVER_PINNED);
    TABLE_EACH(name, names) {
        AUTO_FREE char *path = path_join(folder, *name);
        if (is_real(path, S_IFDIR) || is_real(path, S_IFREG))
            add_mount(guard, path, COVER_READ_ONLY);
    }
}

static void protect_dot_git(struct git_guard *guard, const char *path)
{
    if (is_real(path, S_IFDIR))
        return;
    if (!is_real(path, S_IFREG)) {
        free(rules_pin_links(guard->rules, path));
        return;
    }
    strv_add(&guard->plan->pointers, path);
    if (guard->has_fuse && is_served(guard, path))
        return;
    add_mount(guard, path, guard->has_fuse ? COVER_GUARDED : COVER_READ_ONLY);
    strv_add_owned(&guard->plan->anchors, parent_of(path));
}

static bool is_own_control_file(const struct repository *repository, const char *path)
{
    const char *name = after_prefix(path, repository->common);
    return streq(name, "/config") || streq(name, "/hooks") || (name && after_prefix(name, "/hooks/")) ||
           streq(after_prefix(path, repository->git_folder), "/config.worktree");
}

bool git_guard_is_users_setting(const char *folder, const struct repository *repository, const char *path)
{
    AUTO_FREE char *home = path_resolve(dir_home());
    const char *top = repository->work_tree ?: repository->git_folder;
    return path_is_within(home, folder) && (!path_is_within(path, top) || streq(top, home));
}

static void keep(struct git_guard *guard, const struct repository *repository, const char *given)
{
    AUTO_FREE char *path = rules_pin_links(guard->rules, given);
    const char *folder = folder_of(guard, path);
    if (!folder || is_own_control_file(repository, path) || git_guard_is_users_setting(folder, repository, path))
        return;
    strv_add(&guard->plan->kept, path);
    if (guard->has_fuse)
        serve_around(guard, path);
    else if (is_real(path, S_IFDIR) || is_real(path, S_IFREG))
        rules_add(guard->rules, path, COVER_READ_ONLY);
}

static bool holds_work(const struct git_guard *guard, const struct repository *repository, const char *folder)
{
    STRV_EACH(shared, guard->folders)
        if (path_is_within(shared, folder))
            return true;
    return path_is_within(repository->work_tree ?: repository->git_folder, folder);
}

static void keep_hooks(struct git_guard *guard, const struct repository *repository, const char *given)
{
    AUTO_FREE char *folder = rules_pin_links(guard->rules, given);
    bool is_mixed = holds_work(guard, repository, folder);
    if (!is_mixed)
        keep(guard, repository, folder);
    /* Husky's hooks lie in a folder "_", and run the scripts beside that. */
    AUTO_FREE char *above = parent_of(folder);
    if (streq(strrchr(folder, '/'), "/_") && !holds_work(guard, repository, above))
        keep(guard, repository, above);
    for (const char *const *name = repository_hook_names; *name; name++) {
        AUTO_FREE char *hook = path_join(folder, *name);
        struct stat st;
        if (is_mixed || (lstat(hook, &st) == 0 && S_ISLNK(st.st_mode)))
            keep(guard, repository, hook);
    }
}

/* One that is not checked out gets its `.git` through the guard, which admits only a harmless one. */
static void protect_submodule(struct git_guard *guard, const char *folder, const json_t *dot_gits)
{
    if (!folder_of(guard, folder))
        return;
    AUTO_FREE char *dot_git = path_join(folder, ".git");
    if (json_object_get(dot_gits, dot_git)) {
        rules_add(guard->rules, folder, COVER_PINNED);
    } else if (guard->has_fuse) {
        strv_add(&guard->plan->pointers, dot_git);
        serve_around(guard, folder);
    }
    strv_add(&guard->plan->submodules, folder);
}

static void protect_submodules(struct git_guard *guard, const struct repository *repository, const json_t *dot_gits)
{
    AUTO_REPOSITORY_INDEX struct repository_index read = { 0 };
    if (!repository->work_tree || repository_read_index(repository, NULL, &read) < 0)
        return;
    for (size_t i = 0; i < read.index.count; i++) {
        const struct git_entry *entry = &read.index.entries[i];
        if (!git_entry_is_submodule(entry))
            continue;
        AUTO_FREE char *folder = path_join(repository->work_tree, git_entry_path(&read.index, entry));
        AUTO_FREE char *framed = xasprintf("%s/", folder);
        if (!strstr(framed, "/../") && !strstr(framed, "/./") && !strstr(framed, "//"))
            protect_submodule(guard, folder, dot_gits);
    }
}

static void protect_inputs(struct git_guard *guard, const char *git_folder, const char *work_tree,
                           const json_t *dot_gits)
{
    AUTO_REPOSITORY struct repository repository = { 0 };
    repository_read(git_folder, work_tree, &repository);
    lapse_note_repository(&repository);
    STRV_EACH(name, &repository.identity)
        strv_add(&guard->plan->users_settings, name);
    STRV_EACH(path, &repository.configs)
        keep(guard, &repository, path);
    STRV_EACH(path, &repository.programs)
        keep(guard, &repository, path);
    STRV_EACH(path, &repository.hook_folders)
        keep_hooks(guard, &repository, path);
    protect_submodules(guard, &repository, dot_gits);
}

/* The host's git works in a shared subfolder too, and its hooks may lie there. */
static void protect_from_above(struct git_guard *guard, const char *shared, const json_t *dot_gits)
{
    for (AUTO_FREE char *top = xstrdup(shared); !streq(top, "/");) {
        text_replace(&top, parent_of(top));
        AUTO_FREE char *dot_git = path_join(top, ".git"), *git_folder = repository_behind(dot_git);
        if (git_folder && !json_object_get(dot_gits, dot_git))
            protect_inputs(guard, git_folder, top, dot_gits);
    }
}

/* A record of a worktree that is gone is left out, so that the sandbox can prune it. */
static void list_git_folders(struct git_guard *guard, const struct found_repositories *found, const json_t *work_trees)
{
    STRV_EACH(folder, &found->git_folders) {
        const char *work_tree = json_get_str(work_trees, folder);
        AUTO_FREE char *above = parent_of(folder);
        bool is_guarded = folder_of(guard, folder) != NULL;
        if (!work_tree && streq(strrchr(above, '/'), "/worktrees") && guard->has_fuse && is_served(guard, folder))
            continue;
        strv_add(&guard->plan->git_folders, folder);
        strv_add(&guard->plan->work_trees, work_tree ?: GUARD_NO_WORK_TREE);
        if (is_guarded && guard->has_fuse)
            serve_git_folder(guard, folder);
        else if (is_guarded)
            freeze_git_folder(guard, folder);
    }
}

void git_guard_plan(struct git_guard *guard, const struct found_repositories *found)
{
    AUTO_JSON json_t *work_trees = json_object(), *dot_gits = json_object();
    STRV_EACH(dot_git, &found->dot_gits) {
        AUTO_FREE char *git_folder = repository_behind(dot_git), *top = parent_of(dot_git);
        if (git_folder && (!json_object_get(work_trees, git_folder) || streq(git_folder, dot_git)))
            json_object_set_new_nocheck(work_trees, git_folder, json_string_nocheck(top));
        json_object_set_new_nocheck(dot_gits, dot_git, git_folder ? json_string_nocheck(git_folder) : json_null());
    }
    list_git_folders(guard, found, work_trees);
    if (guard->folders->len == 0)
        return;

    STRV_EACH(dot_git, &found->dot_gits) {
        if (!folder_of(guard, dot_git))
            continue;
        protect_dot_git(guard, dot_git);
        AUTO_FREE char *top = parent_of(dot_git);
        if (json_get_str(dot_gits, dot_git))
            protect_inputs(guard, json_get_str(dot_gits, dot_git), top, dot_gits);
    }
    STRV_EACH(folder, &found->git_folders)
        if (!json_object_get(work_trees, folder) && folder_of(guard, folder))
            protect_inputs(guard, folder, NULL, dot_gits);
    STRV_EACH(folder, guard->folders)
        protect_from_above(guard, folder, dot_gits);
    strv_sort_unique(&guard->plan->users_settings);
    strv_sort_unique(&guard->plan->kept);
    strv_sort_unique(&guard->plan->anchors);
}
