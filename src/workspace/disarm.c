#include "workspace/disarm.h"

#include <limits.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/base64.h"
#include "base/digest.h"
#include "base/fs.h"
#include "base/text.h"
#include "git/commands.h"
#include "git/config.h"
#include "git/control.h"
#include "git/destinations.h"
#include "git/fetch_fence.h"
#include "git/settings.h"
#include "workspace/git.h"
#include "workspace/repository.h"
#include "workspace/workspace.h"

enum {
    MAX_FILE_BYTES = 16 << 20,
    MAX_DEPTH = 32,
    MAX_NAMES_TOLD = 5,
    KEY_DIGITS = 32,
};

/* A file that git obeys. */
struct suspect {
    const char *path;
    const char *in_git; /* its path as git/control.h wants it */
    enum git_kind kind;
    const char *owner; /* the identity of its git folder, which tells it after a move; may be null */
};

static char *parent_of(const char *path)
{
    return xstrndup(path, (size_t)MAX(strrchr(path, '/') - path, 1));
}

static bool is_shared(const struct disarm *disarm, const char *path)
{
    STRV_EACH(folder, disarm->folders)
        if (path_is_within(path, folder))
            return true;
    return false;
}

static char *path_at_start(const struct disarm *disarm, const char *path)
{
    JSON_EACH_KEY(folder, before, disarm->aliases)
        if (path_is_within(path, folder))
            return xasprintf("%s%s", json_string_value(before), path + strlen(folder));
    return xstrdup(path);
}

static char *key_of(const char *place, struct slice what)
{
    AUTO_BUF struct buf text = { 0 };
    buf_add(&text, place, strlen(place) + 1);
    buf_add(&text, what.data, what.len);
    AUTO_FREE char *digest = digest_of(buf_slice(&text));
    return xstrndup(digest_hex(digest), KEY_DIGITS);
}

void disarm_note_guarded(struct disarm *disarm, const char *path, const char *anchor)
{
    int levels = 0;
    for (const char *c = path + strlen(anchor); *c; c++)
        levels += *c == '/';
    levels += streq(anchor, "/") && !streq(path, "/");
    AUTO_FREE char *key = key_of(path, slice_of("")), *identity = workspace_identity(anchor);
    if (identity)
        json_object_set_new(disarm->guarded, key, json_pack("[i, s]", levels, identity));
}

/* A guard's mount falls off when the host replaces the folder under it. */
static bool is_still_guarded(const struct disarm *disarm, const char *path)
{
    AUTO_FREE char *before = path_at_start(disarm, path), *key = key_of(before, slice_of(""));
    const json_t *note = json_object_get(disarm->guarded, key);
    if (!note || disarm->only_learns)
        return false;
    AUTO_FREE char *anchor = xstrdup(path);
    for (json_int_t levels = json_integer_value(json_array_get(note, 0)); levels > 0; levels--)
        text_replace(&anchor, parent_of(anchor));
    AUTO_FREE char *identity = workspace_identity(anchor);
    return streq(identity, json_string_value(json_array_get(note, 1)));
}

/* Whether the user had this at this place. While learning, that is so of everything. */
static bool is_trusted_at(struct disarm *disarm, const char *place, struct slice what)
{
    AUTO_FREE char *key = key_of(place, what);
    if (disarm->only_learns)
        json_object_set_new(disarm->trusted, key, json_true());
    return json_object_get(disarm->trusted, key) != NULL;
}

static bool is_trusted(struct disarm *disarm, const struct suspect *suspect, struct slice what)
{
    AUTO_FREE char *path = path_at_start(disarm, suspect->path);
    bool at_path = is_trusted_at(disarm, path, what);
    AUTO_FREE char *moved = xasprintf("%s %s", suspect->owner ?: "", suspect->in_git);
    /* A hook that is tracked comes with each new worktree. */
    bool goes_by_name = suspect->owner || suspect->kind == GIT_PROGRAM;
    return (goes_by_name && is_trusted_at(disarm, moved, what)) || at_path;
}

static void enter_repository(struct disarm *disarm, const char *path)
{
    AUTO_FREE char *place = path_at_start(disarm, path);
    disarm->is_in_users = is_trusted_at(disarm, place, slice_of("a repository"));
}

static void note_failure(struct disarm *disarm, const char *path, int code)
{
    if (code >= 0 || code == -ENOENT || disarm->only_learns)
        return;
    disarm->was_refused = disarm->was_refused || code == -EACCES;
    AUTO_FREE char *line = xasprintf("%s: %s", path, strerror(-code));
    strv_add_owned(&disarm->failed, text_printable(line));
}

/* A name that is taken is never written over, since it may hold an earlier version. Returns the new name. */
static int set_aside(int folder, const char *name, char **ret)
{
    enum {
        MAX_TRIES = 100
    };
    for (int number = 1;; number++) {
        AUTO_FREE char *random = text_random_hex(4);
        unsigned long suffix = number < MAX_TRIES ? (unsigned long)number : strtoul(random, NULL, 16);
        AUTO_FREE char *aside = number == 1 ? xasprintf("%.200s" GIT_DISARMED_SUFFIX, name)
                                            : xasprintf("%.200s" GIT_DISARMED_SUFFIX "%lu", name, suffix);
        if (faccessat(folder, aside, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            continue;
        if (renameat(folder, name, folder, aside) < 0)
            return negative_errno();
        *ret = take_ptr(&aside);
        return 0;
    }
}

/* As root we would leave a file that the user cannot change. */
static int write_like(int folder, const char *name, const char *model, struct slice contents)
{
    struct stat st;
    if (fstatat(folder, model, &st, AT_SYMLINK_NOFOLLOW) < 0)
        return negative_errno();
    AUTO_CLOSE int file = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, (st.st_mode & 0666) | 0600);
    if (file < 0)
        return negative_errno();
    (void)!fchown(file, st.st_uid, st.st_gid);
    int r = write_all(file, contents.data, contents.len);
    if (r < 0)
        unlinkat(folder, name, 0);
    return r;
}

/* The rename comes first: it needs no room on the disk, and a kill after it leaves the repository harmless. */
static void put_out_of_reach(struct disarm *disarm, const char *path, const struct buf *harmless, const char *why)
{
    if (disarm->spares_new && !disarm->is_in_users) {
        strv_add_owned(&disarm->spared, text_printable(path));
        return;
    }
    AUTO_FREE char *parent = parent_of(path), *aside = NULL;
    const char *name = strrchr(path, '/') + 1;
    AUTO_CLOSE int folder = open_without_links(parent, O_PATH | O_DIRECTORY);
    int r = folder < 0 ? folder : set_aside(folder, name, &aside);
    if (r < 0) {
        note_failure(disarm, path, r);
        return;
    }
    AUTO_FREE char *line = xasprintf("%s/%s%s%s", parent, aside, *why ? ", for " : "", why);
    strv_add_owned(&disarm->done, text_printable(line));
    if (harmless)
        note_failure(disarm, path, write_like(folder, name, aside, buf_slice(harmless)));
}

/* The changes that make a push go where it went at the start. There are none for a config that has appeared. */
static json_t *find_diversions(struct disarm *disarm, const char *path, const json_t *settings)
{
    AUTO_FREE char *place = path_at_start(disarm, path), *key = key_of(place, slice_of(""));
    AUTO_BUF struct buf text = { 0 };
    if (disarm->only_learns) {
        AUTO_JSON json_t *destinations = git_destinations_of(settings);
        git_config_change(slice_of(""), destinations, &text);
        AUTO_FREE char *encoded = base64_encode(buf_slice(&text));
        json_object_set_new(disarm->destinations, key, json_string(encoded));
        return json_object();
    }
    const char *stored = json_get_str(disarm->destinations, key);
    if (!stored || !base64_decode(slice_of(stored), &text))
        return json_object();
    AUTO_JSON json_t *before = git_config_parse(buf_slice(&text));
    return git_destinations_to_restore(before, settings);
}

static void change_config(struct disarm *disarm, const char *path, struct slice text, const json_t *changes)
{
    AUTO_BUF struct buf why = { 0 }, harmless = { 0 };
    size_t count = 0;
    JSON_EACH_KEY(name, values, changes)
        if (count++ < MAX_NAMES_TOLD)
            buf_printf(&why, "%s%.100s", why.len > 0 ? ", " : "", name);
    if (count > MAX_NAMES_TOLD)
        buf_add_str(&why, " and more");
    if (count > 0 && git_config_change(text, changes, &harmless))
        put_out_of_reach(disarm, path, &harmless, buf_str(&why));
}

static void check_config(struct disarm *disarm, const struct suspect *suspect, struct slice text)
{
    AUTO_JSON json_t *settings = git_config_parse(text), *changes = json_object();
    if (!settings) {
        if (!is_trusted(disarm, suspect, text))
            put_out_of_reach(disarm, suspect->path, NULL, "");
        return;
    }
    JSON_EACH_KEY(name, values, settings) {
        AUTO_BUF struct buf setting = { 0 };
        buf_add(&setting, name, strlen(name) + 1);
        JSON_EACH(value, values)
            buf_printf(&setting, "%s%c", json_string_value(value) ?: "", '\0');
        if (!git_setting_is_harmless(suspect->in_git, name, values) &&
            !is_trusted(disarm, suspect, buf_slice(&setting)))
            json_object_set_new_nocheck(changes, name, json_array());
    }
    json_object_update_new(changes, find_diversions(disarm, suspect->path, settings));
    change_config(disarm, suspect->path, text, changes);
}

/*
 * A link is told by its target, and a file that is too large to read by its last change. No link is followed, or a process
 * that is still running could have a part of any host file copied into the harmless form.
 */
static int describe(const char *path, struct buf *out, bool *ret_is_text)
{
    AUTO_CLOSE int file = open_without_links(path, O_PATH | O_NOFOLLOW);
    struct stat st;
    if (file < 0 || fstat(file, &st) < 0)
        return file < 0 ? file : negative_errno();
    *ret_is_text = S_ISREG(st.st_mode) && st.st_size <= MAX_FILE_BYTES;
    if (*ret_is_text)
        return read_file_at(AT_FDCWD, FD_PATH(file), MAX_FILE_BYTES, out);
    char target[PATH_MAX] = "";
    if (readlinkat(file, "", target, sizeof target - 1) >= 0)
        buf_printf(out, "link %s", target);
    else
        buf_printf(out, "file %ju %jd.%ld", (uintmax_t)st.st_ino, (intmax_t)st.st_ctime, st.st_ctim.tv_nsec);
    return 0;
}

static void check_file(struct disarm *disarm, const struct suspect *suspect)
{
    AUTO_BUF struct buf what = { 0 }, harmless = { 0 };
    bool is_text = false;
    int r = describe(suspect->path, &what, &is_text);
    if (r < 0) {
        note_failure(disarm, suspect->path, r);
        return;
    }
    if (is_text && suspect->kind == GIT_CONFIG) {
        check_config(disarm, suspect, buf_slice(&what));
        return;
    }
    if (is_text && git_is_lfs_hook(strrchr(suspect->path, '/') + 1, buf_slice(&what)))
        return;
    bool has_form =
        is_text && suspect->kind == GIT_ORDERS && git_harmless_form(suspect->in_git, buf_slice(&what), &harmless);
    if (has_form && slice_equal(buf_slice(&what), buf_slice(&harmless)))
        return;
    buf_add_char(&what, is_text ? 't' : 'o');
    if (!is_trusted(disarm, suspect, buf_slice(&what)))
        put_out_of_reach(disarm, suspect->path, has_form ? &harmless : NULL, "");
}

static int by_text(const void *text, const void *item)
{
    return strcmp(text, *(char *const *)item);
}

static bool is_git_folder(const struct found_repositories *found, const char *path)
{
    const struct strv *all = &found->git_folders;
    return all->len > 0 && bsearch(path, all->items, all->len, sizeof *all->items, by_text);
}

struct git_folder {
    const char *path;
    const char *outermost; /* the one in whose modules/ or worktrees/ it lies, or itself */
    const char *identity;
    const struct found_repositories *found;
};

static void check_entry(struct disarm *disarm, const struct git_folder *git, const char *path, int depth);

static void check_folder(struct disarm *disarm, const struct git_folder *git, const char *path, int depth)
{
    AUTO_STRV struct strv names = { 0 };
    note_failure(disarm, path, depth > MAX_DEPTH ? -ELOOP : list_dir_at(AT_FDCWD, path, &names));
    STRV_EACH(name, &names) {
        AUTO_FREE char *child = path_join(path, name);
        check_entry(disarm, git, child, depth + 1);
    }
}

/* These hold many files, of which git obeys none. */
static bool is_bulk(const char *in_git)
{
    static const char *const folders[] = { "lfs", "logs/refs", "objects", "refs" };
    TABLE_EACH(folder, folders)
        if (streq(in_git, *folder))
            return true;
    return false;
}

/* The common folder has the config and the hooks. Git needs no HEAD there, so the search may not have found it. */
static bool has_checked_common(const struct git_folder *git)
{
    AUTO_FREE char *common = git_read_pointer(git->path, "commondir", "");
    return common && is_git_folder(git->found, common);
}

/* Git would write through a link at any name that it uses. */
static void check_entry(struct disarm *disarm, const struct git_folder *git, const char *path, int depth)
{
    struct stat st;
    if (lstat(path, &st) < 0) {
        note_failure(disarm, path, negative_errno());
        return;
    }
    const char *own = path + strlen(git->path) + 1;
    struct git_name name = git_classify(own, S_ISDIR(st.st_mode));
    if (S_ISLNK(st.st_mode) && name.kind == GIT_UNKNOWN)
        name = git_classify(own, true);
    if (name.kind == GIT_UNKNOWN || name.is_lock || (name.kind >= GIT_CONFIG && is_still_guarded(disarm, path)))
        return;
    if (streq(own, "commondir") && !has_checked_common(git))
        name.kind = GIT_PROGRAM;
    if (S_ISDIR(st.st_mode)) {
        if (!is_bulk(own) && !is_git_folder(git->found, path) && (name.kind == GIT_DATA || depth == 1))
            check_folder(disarm, git, path, depth);
        return;
    }
    bool is_no_hook = after_prefix(own, "hooks/") && strchr(own, '.');
    if ((name.kind < GIT_CONFIG && !S_ISLNK(st.st_mode)) || is_no_hook)
        return;
    const char *nested = path + strlen(git->outermost) + 1;
    bool reads_the_same = git_classify(nested, false).kind == name.kind;
    check_file(disarm, &(struct suspect){ path, reads_the_same ? nested : own, name.kind, git->identity });
}

static void check_index(struct disarm *disarm, const struct git_folder *git)
{
    AUTO_REPOSITORY struct repository repository = { 0 };
    AUTO_REPOSITORY_INDEX struct repository_index read = { 0 };
    AUTO_FREE char *path = path_join(git->path, "index");
    repository_read(git->path, NULL, &repository);
    if (repository_read_index(&repository, NULL, &read) == 0 && !git_index_has_safe_paths(&read.index))
        put_out_of_reach(disarm, path, NULL, "paths that lead out of the work tree");
}

/* Sets the outermost git folder, and returns whether a guard has covered this one. */
static bool place_git_folder(const struct disarm *disarm, struct git_folder *git, char **ret_outermost)
{
    bool is_guarded = is_still_guarded(disarm, git->path);
    AUTO_FREE char *config = path_join(git->path, "config");
    for (AUTO_FREE char *above = xstrdup(git->path); !streq(above, "/");) {
        text_replace(&above, parent_of(above));
        if (!is_git_folder(git->found, above) || git_classify(config + strlen(above) + 1, false).kind != GIT_CONFIG)
            continue;
        is_guarded = is_guarded || is_still_guarded(disarm, above);
        text_replace(ret_outermost, xstrdup(above));
    }
    git->outermost = *ret_outermost ?: git->path;
    return is_guarded;
}

static void check_git_folder(struct disarm *disarm, const struct found_repositories *found, const char *path)
{
    AUTO_FREE char *identity = workspace_identity(path), *outermost = NULL;
    struct git_folder git = { .path = path, .identity = identity, .found = found };
    if (place_git_folder(disarm, &git, &outermost))
        return;
    enter_repository(disarm, path);
    check_folder(disarm, &git, path, 0);
    if (!disarm->only_learns)
        check_index(disarm, &git);
}

/* No sandbox can set a ctime. */
static bool is_older_than_start(const struct disarm *disarm, const char *path, int flags)
{
    struct stat st;
    return fstatat(AT_FDCWD, path, &st, flags) == 0 &&
           st.st_ctim.tv_sec * 1000 + st.st_ctim.tv_nsec / 1000000 < disarm->began_ms;
}

/* One that the user has named only after the start is not among the trusted. */
static void check_program(struct disarm *disarm, const char *path, mode_t needed_mode)
{
    struct stat st;
    if (lstat(path, &st) < 0 || S_ISDIR(st.st_mode) || !(st.st_mode & needed_mode) || is_still_guarded(disarm, path))
        return;
    if (disarm->is_in_users && is_older_than_start(disarm, path, AT_SYMLINK_NOFOLLOW) &&
        is_older_than_start(disarm, path, 0))
        return;
    check_file(disarm, &(struct suspect){ path, strrchr(path, '/') + 1, GIT_PROGRAM });
}

static void check_hooks_in(struct disarm *disarm, const char *folder, mode_t needed_mode)
{
    if (!is_shared(disarm, folder) || is_still_guarded(disarm, folder))
        return;
    for (const char *const *name = repository_hook_names; *name; name++) {
        AUTO_FREE char *path = path_join(folder, *name);
        check_program(disarm, path, needed_mode);
    }
}

static void check_hooks(struct disarm *disarm, const struct found_repositories *found, const char *given)
{
    AUTO_FREE char *folder = realpath(given, NULL), *above = folder ? parent_of(folder) : NULL;
    if (!folder || (streq(strrchr(folder, '/'), "/hooks") && is_git_folder(found, above)))
        return;
    check_hooks_in(disarm, folder, 0111);
    /* Husky's hooks hand the scripts beside their folder to a shell. */
    if (streq(strrchr(folder, '/'), "/_"))
        check_hooks_in(disarm, above, 0444);
}

/*
 * git-lfs takes its server from this file. It lies at the top of the work tree, where a guard would slow every file
 * down. Something always takes its place, or git-lfs would read the one in the index.
 */
static void check_lfs_config(struct disarm *disarm, const char *work_tree)
{
    AUTO_FREE char *path = path_join(work_tree, GIT_LFS_CONFIG), *place = path_at_start(disarm, path);
    AUTO_BUF struct buf what = { 0 };
    bool is_text = false;
    int r = describe(path, &what, &is_text);
    note_failure(disarm, path, r);
    if (r < 0 && !disarm->only_learns)
        return;
    AUTO_JSON json_t *settings = is_text ? git_config_parse(buf_slice(&what)) : NULL;
    AUTO_JSON json_t *changes = find_diversions(disarm, path, settings);
    if (settings)
        change_config(disarm, path, buf_slice(&what), changes);
    else if (!is_trusted_at(disarm, place, buf_slice(&what)))
        put_out_of_reach(disarm, path, &(struct buf){ 0 }, "");
}

/* The user's own settings can name hooks and configs in a work tree. */
static void check_inputs(struct disarm *disarm, const struct found_repositories *found, const char *git_folder,
                         const char *work_tree)
{
    AUTO_REPOSITORY struct repository repository = { 0 };
    repository_read(git_folder, work_tree, &repository);
    STRV_EACH(given, &repository.configs) {
        AUTO_FREE char *path = realpath(given, NULL), *folder = path ? parent_of(path) : NULL;
        if (path && path_is_within(path, work_tree) && !is_git_folder(found, folder) && !is_still_guarded(disarm, path))
            check_file(disarm, &(struct suspect){ path, "config", GIT_CONFIG });
    }
    STRV_EACH(given, &repository.hook_folders)
        check_hooks(disarm, found, given);
    STRV_EACH(given, &repository.programs) {
        AUTO_FREE char *path = realpath(given, NULL);
        if (path && path_is_within(path, work_tree))
            check_program(disarm, path, 0777);
    }
    if (disarm->is_in_users)
        check_lfs_config(disarm, work_tree);
}

/* One that leads to a repository in a shared folder is as harmless as that is. */
static void check_dot_git(struct disarm *disarm, const struct found_repositories *found, const char *path)
{
    AUTO_FREE char *git_folder = repository_behind(path), *work_tree = parent_of(path);
    if (!git_folder)
        return;
    enter_repository(disarm, path);
    if (!is_git_folder(found, git_folder)) {
        AUTO_FREE char *place = path_at_start(disarm, path);
        if (!is_trusted_at(disarm, place, slice_of(git_folder))) {
            put_out_of_reach(disarm, path, NULL, "leading to a repository that the sandbox does not have");
            return;
        }
    }
    check_inputs(disarm, found, git_folder, work_tree);
}

void disarm_all(struct disarm *disarm, const struct found_repositories *found)
{
    STRV_EACH(path, &found->git_folders)
        if (is_shared(disarm, path))
            check_git_folder(disarm, found, path);
    STRV_EACH(path, &found->dot_gits)
        if (is_shared(disarm, path))
            check_dot_git(disarm, found, path);
}

/* If git holds the lock, the fences stay until the next stop. */
static void lift_fences(const char *git_folder)
{
    AUTO_REPOSITORY struct repository repository = { 0 };
    AUTO_REPOSITORY_INDEX struct repository_index first = { 0 }, read = { 0 };
    repository_read(git_folder, NULL, &repository);
    if (repository_read_index(&repository, git_index_may_have_fences, &first) < 0)
        return;
    AUTO_CLOSE int folder = open_without_links(git_folder, O_PATH | O_DIRECTORY);
    if (folder < 0 || write_like(folder, "index.lock", "index", slice_of("")) < 0)
        return;
    struct stat st;
    bool changed = false;
    if (fstatat(folder, "index", &st, AT_SYMLINK_NOFOLLOW) == 0 && repository_read_index(&repository, NULL, &read) == 0)
        for (size_t i = 0; i < read.index.count; i++)
            changed = git_entry_unfence(&read.index.entries[i]) || changed;
    AUTO_BUF struct buf bytes = { 0 };
    AUTO_CLOSE int lock = changed ? openat(folder, "index.lock", O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
    if (lock >= 0)
        git_index_write(&read.index, &bytes);
    /* Git trusts only those entries that are older than the index itself. */
    if (lock < 0 || write_all(lock, bytes.data, bytes.len) < 0 ||
        futimens(lock, (struct timespec[]){ st.st_atim, st.st_mtim }) < 0 ||
        renameat(folder, "index.lock", folder, "index") < 0)
        unlinkat(folder, "index.lock", 0);
}

static bool read_unfenced(const char *git_folder, struct buf *out)
{
    AUTO_FREE char *path = path_join(git_folder, "config");
    AUTO_BUF struct buf text = { 0 };
    bool is_text = false;
    return describe(path, &text, &is_text) == 0 && is_text && git_config_unfence(buf_slice(&text), out);
}

static void lift_fetch_fence(const char *git_folder)
{
    AUTO_BUF struct buf first = { 0 }, text = { 0 };
    if (!read_unfenced(git_folder, &first))
        return;
    AUTO_CLOSE int folder = open_without_links(git_folder, O_PATH | O_DIRECTORY);
    if (folder < 0 || write_like(folder, "config.lock", "config", buf_slice(&first)) < 0)
        return;
    /* Git may have changed it before we had the lock. */
    bool is_current = read_unfenced(git_folder, &text) && slice_equal(buf_slice(&first), buf_slice(&text));
    if (!is_current || renameat(folder, "config.lock", folder, "config") < 0)
        unlinkat(folder, "config.lock", 0);
}

void disarm_lift_fences(const struct found_repositories *found)
{
    STRV_EACH(path, &found->git_folders) {
        lift_fences(path);
        lift_fetch_fence(path);
    }
}
