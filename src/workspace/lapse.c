#include "workspace/lapse.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/list.h"
#include "git/config.h"
#include "git/settings.h"
#include "workspace/git.h"
#include "workspace/rules.h"
#include "workspace/workspace.h"

struct known_repository {
    char *git_folder, *work_tree;
    struct strv inputs;
};

static struct {
    LIST_TYPE(struct known_repository) repositories;
    struct strv folders;
    json_t *stamps;  /* {config or folder of hooks: its last change} */
    json_t *mounts;  /* {path: identity} */
    json_t *configs; /* {path: settings}, for those that only a read-only mount protects */
} noted;

static json_t *stamp_of(const char *path)
{
    struct stat st;
    if (stat(path, &st) < 0)
        return json_null();
    return json_sprintf("%ju %jd %jd.%ld", (uintmax_t)st.st_ino, (intmax_t)st.st_size, (intmax_t)st.st_ctime,
                        st.st_ctim.tv_nsec);
}

static void note_stamps(const struct strv *paths)
{
    if (!noted.stamps)
        noted.stamps = json_object();
    STRV_EACH(path, paths)
        if (!json_object_get(noted.stamps, path))
            json_object_set_new_nocheck(noted.stamps, path, stamp_of(path));
}

static void list_linked_hooks(const char *folder, struct strv *inputs)
{
    for (const char *const *name = repository_hook_names; *name; name++) {
        AUTO_FREE char *hook = path_join(folder, *name);
        char first;
        if (readlink(hook, &first, 1) > 0)
            strv_add_owned(inputs, path_resolve(hook));
    }
}

static void list_inputs(const struct repository *repository, struct strv *inputs)
{
    STRV_EACH(path, &repository->configs)
        strv_add(inputs, path);
    STRV_EACH(path, &repository->programs)
        strv_add(inputs, path);
    STRV_EACH(folder, &repository->hook_folders) {
        strv_add(inputs, folder);
        list_linked_hooks(folder, inputs);
    }
    note_stamps(&repository->configs);
    note_stamps(&repository->hook_folders);
}

void lapse_note_repository(const struct repository *repository)
{
    struct known_repository known = { xstrdup(repository->git_folder) };
    known.work_tree = repository->work_tree ? xstrdup(repository->work_tree) : NULL;
    list_inputs(repository, &known.inputs);
    LIST_ADD(&noted.repositories, { known.git_folder, known.work_tree, known.inputs });
}

static bool lies_in_any(const struct strv *folders, const char *path)
{
    STRV_EACH(folder, folders)
        if (path_is_within(path, folder))
            return true;
    return false;
}

/*
 * A mount within a served folder is only a name to the guard. And the sandbox may move a folder that holds a repository
 * and make another in its place, which is then one that has appeared.
 */
static bool must_stay(const struct git_guard *guard, const char *path)
{
    AUTO_FREE char *above = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    bool is_fixed = json_object_get(guard->rules, path) || json_object_get(guard->rules, above);
    for (char *slash = above + strlen(above); slash; slash = strrchr(above, '/')) {
        *slash = '\0';
        if (json_get_int(guard->mounts, above) == COVER_GUARDED)
            return false;
    }
    return is_fixed;
}

static void note_mount(const char *path)
{
    AUTO_FREE char *identity = workspace_identity(path);
    json_object_set_new_nocheck(noted.mounts, path, json_string(identity ?: ""));
}

static json_t *read_settings(const char *path)
{
    AUTO_BUF struct buf text = { 0 };
    return git_read_file(path, GIT_MAX_CONFIG_BYTES, &text) < 0 ? NULL : git_config_parse(buf_slice(&text));
}

static void note_unguarded_configs(void)
{
    noted.configs = json_object();
    LIST_EACH(repository, &noted.repositories) {
        const char *config = repository->inputs.len > 0 ? repository->inputs.items[0] : "";
        if (json_object_get(noted.mounts, config))
            json_object_set_new_nocheck(noted.configs, config, read_settings(config));
    }
}

void lapse_note_mounts(const struct git_guard *guard, const struct strv *whole)
{
    noted.mounts = json_object();
    STRV_EACH(folder, guard->folders)
        strv_add(&noted.folders, folder);
    JSON_EACH_KEY(path, kind, guard->mounts) {
        bool is_served = json_integer_value(kind) == COVER_GUARDED;
        if (lies_in_any(whole, path) || strv_contains(guard->folders, path))
            continue;
        if (json_integer_value(kind) == COVER_READ_ONLY || (is_served && must_stay(guard, path)))
            note_mount(path);
    }
    STRV_EACH(path, &guard->plan->kept)
        if (!guard->has_fuse)
            note_mount(path);
    if (!guard->has_fuse)
        note_unguarded_configs();
}

/* The kernel grants a lease to read only if nobody has the file open for writing. */
static bool has_no_writer(const char *path)
{
    AUTO_CLOSE int file = open_without_links(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    /* A writer that comes during the lease has us signalled, which must not end us. */
    return file >= 0 && fcntl(file, F_SETSIG, SIGURG) == 0 && fcntl(file, F_SETLEASE, F_RDLCK) == 0;
}

/* The sandbox may have written the file in between, so it must hold no more than a guard would have let through. */
static bool changes_are_harmless(const json_t *before, const json_t *now)
{
    AUTO_JSON json_t *passed = git_settings_to_pass("config", before, now, true);
    JSON_EACH_KEY(name, values, now)
        if (!json_equal(values, json_object_get(before, name)) && !json_equal(values, json_object_get(passed, name)))
            return false;
    JSON_EACH_KEY(name, values, before)
        if (!json_object_get(now, name) && !json_object_get(passed, name))
            return false;
    return true;
}

bool lapse_mend(const char *path, bool (*seal)(const char *path, void *context), void *context)
{
    const json_t *before = json_object_get(noted.configs, path);
    AUTO_FREE char *identity = workspace_identity(path);
    if (!before || !identity || !seal(path, context) || !has_no_writer(path))
        return false;
    AUTO_JSON json_t *now = read_settings(path);
    if (!now || !changes_are_harmless(before, now))
        return false;
    /* If the file has been replaced again meanwhile, the next look finds that. */
    json_object_set_new_nocheck(noted.mounts, path, json_string(identity));
    json_object_set_nocheck(noted.configs, path, now);
    return true;
}

size_t lapse_count(void)
{
    return json_object_size(noted.stamps) + json_object_size(noted.mounts);
}

/* While nothing is at a path, git has nothing there to obey. */
static char *find_fallen_mount(void)
{
    JSON_EACH_KEY(path, identity, noted.mounts) {
        AUTO_FREE char *now = workspace_identity(path);
        if (now && !streq(now, json_string_value(identity)))
            return xstrdup(path);
    }
    return NULL;
}

static bool renew_stamps(void)
{
    bool changed = false;
    JSON_EACH_KEY(path, stamp, noted.stamps) {
        AUTO_JSON json_t *now = stamp_of(path);
        if (json_equal(now, stamp))
            continue;
        json_object_set_nocheck(noted.stamps, path, now);
        changed = true;
    }
    return changed;
}

static bool needs_guard(const struct repository *repository, const char *path)
{
    STRV_EACH(folder, &noted.folders)
        if (path_is_within(path, folder) && !git_guard_is_users_setting(folder, repository, path))
            return !path_is_within(path, repository->common);
    return false;
}

static char *find_new_input(const struct known_repository *known)
{
    AUTO_REPOSITORY struct repository repository = { 0 };
    AUTO_STRV struct strv inputs = { 0 };
    repository_read(known->git_folder, known->work_tree, &repository);
    list_inputs(&repository, &inputs);
    STRV_EACH(input, &inputs) {
        AUTO_FREE char *path = strv_contains(&known->inputs, input) ? NULL : path_resolve(input);
        if (path && needs_guard(&repository, path))
            return take_ptr(&path);
    }
    return NULL;
}

char *lapse_find(void)
{
    char *path = find_fallen_mount();
    if (path || !renew_stamps())
        return path;
    for (size_t i = 0; !path && i < noted.repositories.len; i++)
        path = find_new_input(&noted.repositories.items[i]);
    return path;
}
