#include "workspace/watch.h"

#include <signal.h>
#include <sys/file.h>
#include <time.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/text.h"
#include "base/warnings.h"
#include "control/control.h"
#include "git/control.h"
#include "store/paths.h"
#include "workspace/disarm.h"
#include "workspace/guards.h"
#include "workspace/lapse.h"
#include "workspace/workspace.h"

/*
 * GIT_WATCH_FILE exists for as long as the watch lasts:
 *
 *   folders           {path: identity}
 *   skipped           {path: true}
 *   trusted, guarded, destinations, beganMs  as in struct disarm
 *   spared            {printable path: true}, for what the user has been told is not disarmed yet
 *   gitFolders        {path: true}, for those with a guard
 *   addOns            {printable path: true}, for the folders in them that the user has been told stay in the sandbox
 *   kept              {path: true}, for the files of work trees of which the sandbox has not yet changed its own copy
 *   unread            {printable path: true}, for the folders that the user has been told could not be searched
 *   isTooLarge        a folder was past the limit at the start
 */

enum {
    /* More than at the start, so that what a sandbox adds to a large folder does not push the rest out of sight. */
    LATER_MAX_FOLDERS = 10 * SEARCH_MAX_FOLDERS,
};

/* Only in the process that began the watch: {path: descriptor}. A sandbox stays in a folder that is moved. */
static json_t *descriptors;

static char *file_of(const char *id, const char *name)
{
    AUTO_FREE char *relative = path_of_sandbox_file(id, name);
    return path_in_data(relative);
}

static bool is_watched(const char *id)
{
    AUTO_FREE char *path = file_of(id, GIT_WATCH_FILE);
    return access(path, F_OK) == 0;
}

static void list_watched(struct strv *ids)
{
    AUTO_FREE char *folder = path_in_data(SANDBOXES_FOLDER);
    AUTO_STRV struct strv all = { 0 };
    list_dir_at(AT_FDCWD, folder, &all);
    STRV_EACH(id, &all)
        if (is_watched(id))
            strv_add(ids, id);
}

static json_t *load(const char *id)
{
    AUTO_FREE char *path = file_of(id, GIT_WATCH_FILE);
    return json_load_file(path, 0, NULL);
}

static int save(const char *id, const json_t *watch)
{
    AUTO_FREE char *path = file_of(id, GIT_WATCH_FILE), *text = json_canonical(watch);
    return replace_file_at(AT_FDCWD, path, slice_of(text), 0600, false);
}

static void search(const char *id, const char *folder, const json_t *skipped, size_t limit,
                   struct found_repositories *found)
{
    AUTO_FREE char *digest = digest_of(slice_of(folder));
    AUTO_FREE char *name = xasprintf(GIT_SEARCH_FORMAT, digest_hex(digest)), *cache = file_of(id, name);
    repository_search(folder, skipped, cache, limit, found);
}

/* Takes `message`. */
static void warn(const struct sandbox *sandbox, char *message, const struct strv *lines)
{
    AUTO_FREE char *owned = message;
    if (lines->len == 0)
        return;
    json_t *details = json_array();
    for (size_t i = 0; i < MIN(lines->len, WARNING_MAX_DETAILS); i++)
        json_array_append_new(details, json_string(lines->items[i]));
    AUTO_JSON json_t *warning = warnings_new(sandbox->id, sandbox->name, WATCH_WARNING, owned);
    json_int_t omitted = (json_int_t)(lines->len - json_array_size(details));
    json_object_update_new(warning, json_pack("{s:o, s:I}", "details", details, "omitted", omitted));
    warnings_add(warning);
}

/* Appends the lines that are not yet in the set `key`, and adds them to it. */
static void pick_news(json_t *watch, const char *key, const struct strv *lines, struct strv *news)
{
    if (!json_object_get(watch, key))
        json_object_set_new(watch, key, json_object());
    json_t *told = json_object_get(watch, key);
    STRV_EACH(line, lines) {
        AUTO_FREE char *printable = text_printable(line);
        if (!json_object_get(told, printable) && json_object_set_new(told, printable, json_true()) == 0)
            strv_add(news, printable);
    }
}

/* Each of these returns whether there was any that the user had not been told of. */
static bool warn_of_spared(const struct sandbox *sandbox, json_t *watch, const struct strv *lines)
{
    AUTO_STRV struct strv news = { 0 };
    pick_news(watch, "spared", lines, &news);
    warn(sandbox,
         xasprintf("these appeared while sandbox '%s' ran, and can make git run programs on this host. A command is "
                   "still running there, so kitbox renames them when that ends. Until then, do not run git there:",
                   sandbox->name),
         &news);
    return news.len > 0;
}

static bool warn_of_add_ons(const struct sandbox *sandbox, json_t *watch)
{
    AUTO_STRV struct strv paths = { 0 }, news = { 0 };
    JSON_EACH_KEY(path, unused, json_object_get(watch, "gitFolders"))
        JSON_EACH_KEY(folder, identity, json_object_get(watch, "folders"))
            if (path_is_within(path, folder))
                guards_list_add_ons(sandbox, folder, path, &paths);
    pick_news(watch, "addOns", &paths, &news);
    warn(sandbox,
         xasprintf("what sandbox '%s' has written in these folders of git's add-ons is only in the sandbox, and goes "
                   "with it. To keep it, use 'kitbox cp', or run the add-on with --no-guard:",
                   sandbox->name),
         &news);
    return news.len > 0;
}

static bool warn_of_unread(const struct sandbox *sandbox, json_t *watch, const struct strv *lines)
{
    AUTO_STRV struct strv news = { 0 };
    pick_news(watch, "unread", lines, &news);
    warn(
        sandbox,
        xasprintf("sandbox '%s' can write to these, and kitbox could not check all of them for git repositories, which "
                  "can make git run programs on this host. Look at them before you use git there:",
                  sandbox->name),
        &news);
    return news.len > 0;
}

static bool warn_of_kept(const struct sandbox *sandbox, json_t *watch)
{
    json_t *kept = json_object_get(watch, "kept");
    AUTO_STRV struct strv paths = { 0 }, lines = { 0 };
    JSON_EACH_KEY(path, unused, kept)
        JSON_EACH_KEY(folder, identity, json_object_get(watch, "folders"))
            if (path_is_within(path, folder) && guards_have_copy(sandbox, folder, path))
                strv_add(&paths, path);
    STRV_EACH(path, &paths)
        if (json_object_del(kept, path) == 0)
            strv_add_owned(&lines, text_printable(path));
    warn(
        sandbox,
        xasprintf("your git runs or obeys these, so what sandbox '%s' has changed there stays in the sandbox, and goes "
                  "with it. To get a change, use 'kitbox cp'. If it is committed, your file now looks like an edit "
                  "that takes it back: read it, and run 'git restore FILE':",
                  sandbox->name),
        &lines);
    return lines.len > 0;
}

static bool is_watched_by_another(const struct sandbox *sandbox, const struct strv *folders)
{
    AUTO_STRV struct strv ids = { 0 };
    list_watched(&ids);
    STRV_EACH(id, &ids) {
        AUTO_JSON json_t *watch = streq(id, sandbox->id) ? NULL : load(id);
        JSON_EACH_KEY(theirs, identity, json_object_get(watch, "folders"))
            STRV_EACH(ours, folders)
                if (path_is_within(theirs, ours) || path_is_within(ours, theirs))
                    return true;
    }
    return false;
}

struct check {
    const struct sandbox *sandbox;
    json_t *watch;
    struct strv folders; /* where they are now */
    json_t *aliases;
    bool is_last;
    bool has_commands; /* that are still running */
    bool has_rights;   /* to pass over the modes of the user's own files */
};

/* The sandbox is not in a folder that has taken the place of its own. */
static void locate_folders(struct check *check)
{
    JSON_EACH_KEY(path, identity, json_object_get(check->watch, "folders")) {
        const json_t *descriptor = json_object_get(descriptors, path);
        AUTO_FREE char *place = descriptor ? realpath(FD_PATH((int)json_integer_value(descriptor)), NULL) : NULL;
        AUTO_FREE char *now = workspace_identity(place ?: path);
        if (json_is_string(identity) && !streq(now, json_string_value(identity)))
            continue;
        strv_add(&check->folders, place ?: path);
        if (place && !streq(place, path))
            json_object_set_new_nocheck(check->aliases, place, json_string(path));
    }
}

/* Gives -EACCES if it should be done again with more rights. */
static int run_check(const struct check *check)
{
    const struct sandbox *sandbox = check->sandbox;
    AUTO_FOUND struct found_repositories found = { 0 };
    size_t limit = json_get_bool(check->watch, "isTooLarge") ? SEARCH_MAX_FOLDERS : LATER_MAX_FOLDERS;
    STRV_EACH(folder, &check->folders)
        search(sandbox->id, folder, json_object_get(check->watch, "skipped"), limit, &found);
    struct disarm disarm = {
        .folders = &check->folders,
        .aliases = check->aliases,
        .trusted = json_object_get(check->watch, "trusted"),
        .guarded = json_object_get(check->watch, "guarded"),
        .destinations = json_object_get(check->watch, "destinations"),
        .began_ms = json_get_int(check->watch, "beganMs"),
        .spares_new = check->has_commands,
    };
    disarm_all(&disarm, &found);
    warn(sandbox,
         xasprintf("these appeared while sandbox '%s' ran, and can make git run programs on this host or push "
                   "elsewhere, so kitbox has renamed them. If you trust one, stop the sandbox and undo that with 'mv "
                   "FILE" GIT_DISARMED_SUFFIX " FILE':",
                   sandbox->name),
         &disarm.done);
    strv_free(&disarm.done);
    AUTO_STRV struct strv failed = disarm.failed, spared = disarm.spared;
    if (!check->has_rights && (found.was_refused || disarm.was_refused))
        return -EACCES;

    STRV_EACH(path, &found.unread)
        strv_add(&failed, path);
    bool has_news = warn_of_unread(sandbox, check->watch, &failed);
    has_news = warn_of_kept(sandbox, check->watch) || has_news;
    has_news = warn_of_spared(sandbox, check->watch, &spared) || has_news;
    has_news = warn_of_add_ons(sandbox, check->watch) || has_news;
    if (has_news && !check->is_last && is_watched(sandbox->id))
        save(sandbox->id, check->watch);
    if (check->is_last && failed.len == 0 && !is_watched_by_another(sandbox, &check->folders))
        disarm_lift_fences(&found);
    return 0;
}

/* A sandbox can close its files to their owner. The root of a user namespace passes over that. */
static int run_check_with_rights(void *context, struct error *err)
{
    struct idmap map = { .kind = IDMAP_SINGLE, .uid.own = geteuid(), .gid.own = getegid() };
    int r = idmap_enter(&map, err);
    return r < 0 ? r : run_check(context);
}

/* A file that a crash has damaged knows nothing of the user's, and then everything is disarmed. */
static json_t *load_or_rebuild(const struct sandbox *sandbox)
{
    json_t *watch = load(sandbox->id);
    if (watch)
        return watch;
    json_t *folders = json_object();
    LIST_EACH(workspace, &sandbox->settings.workspaces)
        if (!workspace->read_only && !settings_clone_workspace(&sandbox->settings, workspace_index))
            json_object_set_new(folders, workspace->path, json_null());
    return json_pack("{s:o, s:{}}", "folders", folders, "unread");
}

static int lock_commands(const struct sandbox *sandbox, int how)
{
    AUTO_FREE char *path = file_of(sandbox->id, GIT_COMMANDS_LOCK_FILE);
    AUTO_CLOSE int lock = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, how)) < 0)
        return negative_errno();
    return take_fd(&lock);
}

int watch_command_begins(const struct sandbox *sandbox)
{
    int lock = is_watched(sandbox->id) ? lock_commands(sandbox, LOCK_SH) : -1;
    return MAX(lock, -1);
}

/* A child may have a copy of the descriptor. */
void watch_command_ends(int *command)
{
    if (*command >= 0)
        flock(*command, LOCK_UN);
    close_fd(command);
}

static bool has_commands(const struct sandbox *sandbox)
{
    AUTO_CLOSE int lock = lock_commands(sandbox, LOCK_EX | LOCK_NB);
    return lock == -EWOULDBLOCK;
}

static void check(const struct sandbox *sandbox, bool is_last)
{
    /* Two commands that end together would both disarm the same file. */
    AUTO_FREE char *path = file_of(sandbox->id, GIT_WATCH_FILE);
    AUTO_CLOSE int lock = open(path, O_RDONLY | O_CLOEXEC);
    if (lock >= 0)
        TEMP_FAILURE_RETRY(flock(lock, LOCK_EX));
    if (!is_watched(sandbox->id))
        return;
    AUTO_JSON json_t *watch = load_or_rebuild(sandbox), *aliases = json_object();
    struct check job = { .sandbox = sandbox, .watch = watch, .aliases = aliases, .is_last = is_last };
    job.has_commands = !is_last && has_commands(sandbox);
    locate_folders(&job);
    if (run_check(&job) == -EACCES) {
        AUTO_ERROR struct error ignored = { 0 };
        job.has_rights = true;
        if (run_forked(run_check_with_rights, &job, &ignored) < 0)
            run_check(&job);
    }
    strv_free(&job.folders);
    if (is_last)
        unlink(path);
}

void watch_search(const struct sandbox *sandbox, const struct strv *folders, const json_t *skipped,
                  struct found_repositories *ret)
{
    check(sandbox, true);
    STRV_EACH(folder, folders)
        search(sandbox->id, folder, skipped, SEARCH_MAX_FOLDERS, ret);
}

/* The folder whose mount keeps `path` guarded. */
static const char *anchor_of(const struct git_guard *guard, const struct strv *whole, const char *path)
{
    STRV_EACH(folder, whole)
        if (path_is_within(path, folder))
            return folder;
    const char *innermost = NULL;
    STRV_EACH(anchor, &guard->plan->anchors)
        if (json_get_int(guard->mounts, anchor) == COVER_GUARDED && path_is_within(path, anchor))
            innermost = anchor;
    return innermost;
}

static void note_guarded(struct disarm *disarm, const struct git_guard *guard, const struct strv *whole,
                         const struct strv *paths)
{
    STRV_EACH(path, paths) {
        const char *anchor = guard->has_fuse ? anchor_of(guard, whole, path) : NULL;
        if (anchor)
            disarm_note_guarded(disarm, path, anchor);
    }
}

/* Without FUSE, a read-only mount keeps the sandbox out for as long as the same file is under it. */
static void note_read_only(struct disarm *disarm, const struct git_guard *guard)
{
    JSON_EACH_KEY(path, kind, guard->mounts)
        if (json_integer_value(kind) == COVER_READ_ONLY)
            disarm_note_guarded(disarm, path, path);
    STRV_EACH(path, &guard->plan->kept)
        if (json_get_int(guard->rules, path) == COVER_READ_ONLY)
            disarm_note_guarded(disarm, path, path);
}

/* By the clock that stamps files, which lags. */
static int64_t file_clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* A path that is not UTF-8 is left out. */
static json_t *set_of(const struct strv *paths)
{
    json_t *set = json_object();
    STRV_EACH(path, paths)
        json_object_set_new(set, path, json_true());
    return set;
}

/* A large folder, such as a home, stays so. The user hears of that once, and not at the end of each command. */
static bool note_limit(const struct sandbox *sandbox, const struct strv *folders,
                       const struct found_repositories *found, json_t *unread)
{
    AUTO_STRV struct strv messages = { 0 };
    STRV_EACH(folder, folders) {
        if (!strv_contains(&found->unread, folder) || access(folder, R_OK | X_OK) < 0)
            continue;
        AUTO_FREE char *printable = text_printable(folder);
        json_object_set_new(unread, printable, json_true());
        strv_add_owned(&messages, xasprintf("%s has more than %d folders, so sandbox '%s' can change the git "
                                            "repositories in the deepest of them; share a smaller folder",
                                            folder, SEARCH_MAX_FOLDERS, sandbox->name));
    }
    warnings_set_conditions(sandbox->id, sandbox->name, "search", &messages);
    return messages.len > 0;
}

int watch_begin(const struct sandbox *sandbox, const struct git_guard *guard, const struct strv *whole,
                const json_t *skipped, const struct found_repositories *found, struct error *err)
{
    if (guard->folders->len == 0)
        return 0;
    struct disarm disarm = { guard->folders, NULL, json_object(), json_object(), json_object(), .only_learns = true };
    disarm_all(&disarm, found);
    note_guarded(&disarm, guard, whole, &guard->plan->git_folders);
    note_guarded(&disarm, guard, whole, &guard->plan->kept);
    if (!guard->has_fuse)
        note_read_only(&disarm, guard);
    lapse_note_mounts(guard, whole);

    json_t *folders = json_object(), *left_out = json_object(), *unread = json_object();
    descriptors = json_object();
    STRV_EACH(folder, guard->folders) {
        AUTO_FREE char *identity = workspace_identity(folder);
        json_object_set_new(folders, folder, identity ? json_string(identity) : json_null());
        json_object_set_new(descriptors, folder, json_integer(open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)));
    }
    JSON_EACH_KEY(path, unused, skipped)
        json_object_set_new(left_out, path, json_true());
    bool is_too_large = note_limit(sandbox, guard->folders, found, unread);
    AUTO_STRV struct strv unchanged = { 0 };
    STRV_EACH(path, &guard->plan->kept)
        STRV_EACH(folder, guard->folders)
            if (path_is_within(path, folder) && !guards_have_copy(sandbox, folder, path))
                strv_add(&unchanged, path);
    AUTO_JSON json_t *watch = json_pack("{s:o, s:o, s:o, s:o, s:o, s:o, s:b}", "folders", folders, "skipped", left_out,
                                        "trusted", disarm.trusted, "guarded", disarm.guarded, "kept",
                                        set_of(&unchanged), "unread", unread, "isTooLarge", is_too_large);
    json_object_set_new(watch, "destinations", disarm.destinations);
    json_object_set_new(watch, "beganMs", json_integer(file_clock_ms()));
    json_object_set_new(watch, "gitFolders", set_of(&guard->plan->git_folders));
    int r = save(sandbox->id, watch);
    return r < 0 ? error_code(err, r, "cannot write the sandbox's " GIT_WATCH_FILE) : 0;
}

void watch_check(const struct sandbox *sandbox)
{
    check(sandbox, false);
}

/* A grandchild does it, so that nobody has to wait. A copy of a client's or a port's socket would keep that open. */
void watch_check_aside(const struct sandbox *sandbox)
{
    pid_t child = is_watched(sandbox->id) ? fork() : -1;
    if (child > 0)
        spawn_wait(child);
    if (child != 0)
        return;
    if (fork() == 0) {
        signal(SIGTERM, SIG_DFL);
        close_range(HELPER_CHANNEL_FD, ~0U, 0);
        descriptors = NULL;
        check(sandbox, false);
    }
    _exit(0);
}

void watch_end(const struct sandbox *sandbox)
{
    check(sandbox, true);
}

void watch_catch_up(const struct sandbox *sandbox)
{
    if (!is_watched(sandbox->id))
        return;
    if (control_is_running(sandbox)) {
        check(sandbox, false);
        return;
    }
    /* No start can begin a new watch while we hold the folder's lock. Whoever else holds it does the check. */
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int dir = sandbox_open_dir(sandbox, &ignored);
    if (dir >= 0 && flock(dir, LOCK_EX | LOCK_NB) == 0)
        check(sandbox, !control_is_running(sandbox));
}

void watch_catch_up_all(void)
{
    AUTO_STRV struct strv ids = { 0 };
    list_watched(&ids);
    STRV_EACH(id, &ids) {
        AUTO_ERROR struct error ignored = { 0 };
        AUTO_SANDBOX struct sandbox sandbox = { 0 };
        if (sandbox_load(id, &sandbox, &ignored) == 0)
            watch_catch_up(&sandbox);
    }
}
