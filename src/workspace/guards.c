#include "workspace/guards.h"

#include <signal.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/process.h"
#include "git/control.h"
#include "guard/client.h"
#include "store/paths.h"

enum {
    PATIENCE_MS = 2000
};

/* Relative to the data folder. */
static char *store_of(const struct sandbox *sandbox, const char *folder)
{
    AUTO_FREE char *digest = digest_of(slice_of(folder));
    AUTO_FREE char *name = xasprintf(GUARD_FOLDER_FORMAT, digest_hex(digest));
    return path_of_sandbox_file(sandbox->id, name);
}

/* The store is open to all, because the guard runs as the sandbox's user. The folder above it is private. */
static int start_one(const struct sandbox *sandbox, const struct guard_plan *plan, struct share *share,
                     struct error *err)
{
    AUTO_FREE char *path = store_of(sandbox, share->source);
    AUTO_CLOSE int store = dir_open(DIR_DATA, path, err);
    if (store < 0)
        return store;
    if (fchmodat(store, ".", 0777, 0) < 0)
        return error_errno(err, "cannot prepare %s", path);
    struct guard_start start = { plan, share->source, store, share->guard.serves_all, share->guard.serves_work_tree };
    share->guard.channel = guard_start(&start, &share->guard.pid, err);
    return MIN(share->guard.channel, 0);
}

int guards_start(const struct sandbox *sandbox, const struct guard_plan *plan, struct isolate_spec *spec,
                 struct error *err)
{
    for (size_t i = 0; i < spec->share_count; i++) {
        int r = spec->shares[i].guard.is_needed ? start_one(sandbox, plan, &spec->shares[i], err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

/* A guard that is asked to end gives up the locks that it holds in the host's git folders. */
void guards_stop(struct isolate_spec *spec)
{
    for (struct share *share = spec->shares; share < spec->shares + spec->share_count; share++) {
        struct share_guard *guard = &share->guard;
        if (guard->pid <= 0)
            continue;
        shutdown(guard->channel, SHUT_WR);
        if (guard->channel < 0 || wait_until_readable(guard->channel, monotonic_ms() + PATIENCE_MS) < 0)
            kill(guard->pid, SIGKILL);
        spawn_wait(guard->pid);
        guard->pid = 0;
    }
}

static char *copy_of(const struct sandbox *sandbox, const char *folder, const char *path)
{
    AUTO_FREE char *store = store_of(sandbox, folder);
    AUTO_FREE char *relative = xasprintf("%s/" GUARD_COPIES_FOLDER "/%s", store, path + strlen(folder));
    return path_in_data(relative);
}

bool guards_have_copy(const struct sandbox *sandbox, const char *folder, const char *path)
{
    AUTO_FREE char *copy = copy_of(sandbox, folder, path);
    return faccessat(AT_FDCWD, copy, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool is_gits_own(const char *name)
{
    static const char *const caches[] = { "fsmonitor--daemon", "rr-cache" };
    TABLE_EACH(cache, caches)
        if (streq(name, *cache))
            return true;
    return git_classify(name, true).kind != GIT_UNKNOWN;
}

void guards_list_add_ons(const struct sandbox *sandbox, const char *folder, const char *git_folder, struct strv *paths)
{
    AUTO_FREE char *copy = copy_of(sandbox, folder, git_folder);
    AUTO_STRV struct strv names = { 0 };
    list_dir_at(AT_FDCWD, copy, &names);
    STRV_EACH(name, &names) {
        AUTO_FREE char *path = path_join(copy, name);
        struct stat st;
        if (!is_gits_own(name) && lstat(path, &st) == 0 && S_ISDIR(st.st_mode))
            strv_add_owned(paths, path_join(git_folder, name));
    }
}
