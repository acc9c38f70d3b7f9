#include "sandbox/manage.h"

#include <sys/file.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/process.h"
#include "caps/table.h"
#include "control/control.h"
#include "isolate/handover.h"
#include "sandbox/clone/fetch.h"
#include "sandbox/clone/make.h"
#include "sandbox/names.h"
#include "sandbox/report/network_summary.h"
#include "sandbox/start.h"
#include "sandbox/started.h"
#include "secret/logins.h"
#include "store/disk_stops.h"
#include "store/paths.h"
#include "store/state.h"
#include "workspace/watch.h"

enum {
    EVICT_TIMEOUT_MS = 30000,
    MAX_LOSSES = 16,
};

/* Returns the locked folder. `how` is 0 to wait, or LOCK_NB. */
static int lock_folder(const struct sandbox *sandbox, int how, struct error *err)
{
    for (int losses = 0;;) {
        AUTO_CLOSE int dir = sandbox_open_dir(sandbox, err);
        /* A sweep can take a folder that has no record yet, as soon as it is made. */
        if (dir == -ENOENT && ++losses < MAX_LOSSES)
            continue;
        if (dir < 0)
            return dir;
        struct stat st;
        if (TEMP_FAILURE_RETRY(flock(dir, LOCK_EX | how)) < 0 || fstat(dir, &st) < 0)
            return error_errno(err, "cannot lock sandbox '%s'", sandbox->name);
        /* Unless whoever held the lock has removed the folder. */
        if (st.st_nlink > 0)
            return take_fd(&dir);
    }
}

/* Whoever holds the lock may be waiting for a sandbox that is stuck, and fails once that is stopped. */
static int stop_and_lock(const struct sandbox *sandbox, struct error *err)
{
    for (int64_t deadline = 0;;) {
        AUTO_CLOSE int dir = lock_folder(sandbox, LOCK_NB, err);
        int r = dir >= 0 || dir == -EWOULDBLOCK ? control_stop(sandbox, err) : dir;
        if (r >= 0 && dir >= 0)
            handover_finish(dir);
        if (r < 0 || dir >= 0)
            return r < 0 ? r : take_fd(&dir);
        /* The holder's time begins after the first stop, which is slow for a VM that is stuck. */
        deadline = deadline ?: monotonic_ms() + EVICT_TIMEOUT_MS;
        if (monotonic_ms() > deadline)
            return error_set(err, -EBUSY, "another command is busy with sandbox '%s'; end it first", sandbox->name);
        usleep(5000);
    }
}

static int remove_from_data(const char *path, struct error *err)
{
    AUTO_CLOSE int data = dir_open(DIR_DATA, ".", err);
    return data < 0 ? data : idmap_remove_tree(data, path, err);
}

static int remove_folder(const char *id, struct error *err)
{
    AUTO_FREE char *path = xasprintf("sandboxes/%s", id);
    return remove_from_data(path, err);
}

/* The record goes before the folder: a folder without a record is swept up, but the reverse would look whole. */
static int erase(const struct sandbox *sandbox, struct error *err)
{
    watch_end(sandbox);
    int r = sandbox_delete(sandbox, err);
    return r < 0 ? r : remove_folder(sandbox->id, err);
}

/* From here on it cannot start, and if we die the next command finishes: it never runs without its own secrets. */
static int condemn(struct sandbox *stored, struct error *err)
{
    if (sandbox_is_damaged(stored) || stored->settings.ephemeral)
        return 0;
    stored->settings.ephemeral = true;
    return sandbox_update(stored, err);
}

static int erase_with_secrets(const struct sandbox *sandbox, struct error *err)
{
    state_make_room();
    /* If someone was quicker, the name and its secrets may be another sandbox's by now. */
    AUTO_SANDBOX struct sandbox stored = { 0 };
    int r = sandbox_load_to_remove(sandbox->id, &stored, err);
    if (r == 0)
        r = condemn(&stored, err);
    if (r == 0)
        r = caps_forget(sandbox, err);
    if (r == 0 && !sandbox->settings.anonymous)
        r = names_remember(sandbox, err);
    return r < 0 && r != -ENOENT ? r : erase(sandbox, err);
}

int manage_create(const struct sandbox *sandbox, struct error *err)
{
    AUTO_CLOSE int dir = lock_folder(sandbox, 0, err);
    if (dir < 0)
        return dir;
    state_keep_reserve();
    int r = sandbox->settings.ephemeral ? state_forgo_durability(err) : 0;
    if (r == 0)
        r = clone_make(sandbox, err);
    if (r == 0)
        r = sandbox_insert(sandbox, err);
    int control = r < 0 ? r : start_sandbox(sandbox, dir, err);
    AUTO_ERROR struct error leftover = { 0 };
    if (control < 0) {
        network_summary_report(sandbox, 0, true);
        state_make_room();
    }
    /* Secrets that were set in advance stay for the next attempt, but not a login that a hook has made. */
    if (control < 0 && r == 0 && logins_forget(sandbox, &leftover) < 0)
        error_print(&leftover);
    if (control < 0 && (erase(sandbox, &leftover) < 0 || caps_undo(sandbox, &leftover) < 0))
        error_print(&leftover);
    return control;
}

static int reload(struct sandbox *sandbox, struct error *err)
{
    struct sandbox fresh = { 0 };
    int r = sandbox_load(sandbox->id, &fresh, err);
    if (r == -ENOENT) {
        remove_folder(sandbox->id, err);
        return error_set(err, r, "sandbox '%s' has just been removed", sandbox->name);
    }
    if (r == 0) {
        sandbox_free(sandbox);
        *sandbox = fresh;
    }
    return r;
}

static int stay(const struct sandbox *sandbox, int control, struct error *err)
{
    AUTO_JSON json_t *reply = NULL;
    int r = control_ask(control, CONTROL_OP("stay"), NULL, &reply, err);
    if (r >= 0 && json_get_int(reply, "edition") < SANDBOX_EDITION)
        notice("warning: sandbox '%s' was started by an older kitbox. It lacks this one's protections, and its secret "
               "commands and logins may fail. Run 'kitbox stop %s'; its next start keeps its files",
               sandbox->name, sandbox->name);
    return r;
}

int manage_attach(struct sandbox *sandbox, bool rescue, struct error *err)
{
    AUTO_CLOSE int dir = lock_folder(sandbox, 0, err);
    int r = dir < 0 ? dir : reload(sandbox, err);
    if (r == 0)
        r = sandbox_check_plan(sandbox, err);
    if (r == 0)
        r = started_catch_up(sandbox, dir, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int control = control_connect(sandbox, err);
    r = control < 0 ? control : stay(sandbox, control, err);
    if (r != -ESRCH && r != -EPIPE)
        return r < 0 ? r : take_fd(&control);

    if (sandbox->settings.ephemeral)
        return error_set(err, -ESRCH, "sandbox '%s' is being removed, or was run with --rm and has ended",
                         sandbox->name);
    /* A supervisor that no longer answers may still be on its way out. */
    r = control_stop(sandbox, err);
    if (r >= 0 && !rescue)
        r = disk_stops_check(sandbox, dir, err);
    return r < 0 ? r : start_sandbox(sandbox, dir, err);
}

struct swap {
    const struct sandbox *from, *to;
};

/* The user's network rules are not ours to set, and may change at any time. */
static int store_plan(void *context, struct error *err)
{
    const struct swap *swap = context;
    AUTO_SANDBOX struct sandbox stored = { 0 };
    int r = sandbox_load(swap->from->id, &stored, err);
    if (r < 0)
        return r;
    if (!settings_equal(&stored.settings, &swap->from->settings))
        return error_set(err, -EAGAIN, "another command has changed sandbox '%s'; try again", stored.name);
    struct sandbox updated = *swap->to;
    updated.network = stored.network;
    return sandbox_update(&updated, err);
}

static int store_revision(void *context, struct error *err)
{
    const struct swap *swap = context;
    AUTO_SANDBOX struct sandbox stored = { 0 };
    int r = sandbox_load(swap->from->id, &stored, err);
    if (r == 0 && !json_equal(stored.plan, swap->from->plan))
        r = error_set(err, -EAGAIN, "another command has changed sandbox '%s'; try again", stored.name);
    return r < 0 ? r : store_plan(context, err);
}

int manage_revise(struct sandbox *sandbox, json_t *plan, const struct settings *settings, struct error *err)
{
    if (json_equal(plan, sandbox->plan) && settings_equal(settings, &sandbox->settings))
        return 0;
    AUTO_CLOSE int dir = lock_folder(sandbox, 0, err);
    if (dir < 0)
        return dir;
    struct sandbox next = { .id = sandbox->id, .name = sandbox->name, .settings = *settings, .plan = plan };
    int r = started_record_if_missing(sandbox, dir, err);
    if (r == 0)
        r = state_transaction(store_revision, &(struct swap){ sandbox, &next }, err);
    if (r < 0 && r != -EAGAIN) {
        /* The old rules must not go on because the new ones could not be stored. */
        AUTO_ERROR struct error ignored = { 0 };
        control_stop(sandbox, &ignored);
        return r;
    }
    int reloaded = reload(sandbox, err);
    if (reloaded < 0)
        return reloaded;
    return r < 0 ? r : started_enforce(sandbox, dir, err);
}

static int remove_root(const struct sandbox *sandbox, struct error *err)
{
    AUTO_FREE char *path = path_of_root(sandbox);
    return remove_from_data(path, err);
}

/* An undone recreate may have left a root of this generation. It goes before the new plan is there to start on it. */
static int store_plan_afresh(void *context, struct error *err)
{
    return store_plan(context, err) ?: remove_root(((const struct swap *)context)->to, err);
}

int manage_replace(const struct sandbox *current, struct sandbox *next, struct error *err)
{
    next->settings.generation = current->settings.generation + 1;
    bool was_running = control_is_running(current);
    AUTO_CLOSE int dir = stop_and_lock(current, err);
    if (dir >= 0)
        watch_end(current);
    int r = dir < 0 ? dir : state_transaction(store_plan_afresh, &(struct swap){ current, next }, err);
    if (r < 0)
        return r;

    int control = start_sandbox(next, dir, err);
    if (control < 0)
        state_make_room();
    AUTO_ERROR struct error later = { 0 };
    r = control < 0 ? state_transaction(store_plan, &(struct swap){ next, current }, &later) : 0;
    if (r == 0 && control < 0)
        r = caps_undo(next, &later);
    if (r == 0)
        r = remove_root(control < 0 ? next : current, &later);
    AUTO_CLOSE int restarted = r == 0 && control < 0 && was_running ? (r = start_sandbox(current, dir, &later)) : -1;
    if (r < 0)
        error_print(&later);
    return control;
}

int manage_stop(const struct sandbox *sandbox, struct error *err)
{
    if (sandbox->settings.ephemeral)
        return manage_remove(sandbox, err);
    AUTO_CLOSE int dir = stop_and_lock(sandbox, err);
    if (dir >= 0)
        watch_end(sandbox);
    return MIN(dir, 0);
}

int manage_remove(const struct sandbox *sandbox, struct error *err)
{
    int r = clone_check_fetched(sandbox, err);
    return r < 0 ? r : manage_discard(sandbox, err);
}

int manage_discard(const struct sandbox *sandbox, struct error *err)
{
    AUTO_CLOSE int dir = stop_and_lock(sandbox, err);
    return dir < 0 ? dir : erase_with_secrets(sandbox, err);
}

bool manage_collect(const struct sandbox *sandbox)
{
    if (!sandbox->settings.ephemeral || control_is_running(sandbox))
        return false;
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int dir = lock_folder(sandbox, LOCK_NB, &ignored);
    if (dir < 0 || control_is_running(sandbox))
        return false;
    handover_finish(dir);
    return erase_with_secrets(sandbox, &ignored) == 0;
}
