#include "sandbox/manage.h"

#include <sys/file.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/process.h"
#include "caps/table.h"
#include "control/control.h"
#include "isolate/handover.h"
#include "sandbox/apply/unapplied.h"
#include "sandbox/clone/fetch.h"
#include "sandbox/clone/make.h"
#include "sandbox/fork/layers.h"
#include "sandbox/names.h"
#include "sandbox/private/begin.h"
#include "sandbox/report/network_summary.h"
#include "sandbox/start.h"
#include "sandbox/started.h"
#include "secret/logins.h"
#include "store/disk_stops.h"
#include "store/paths.h"
#include "store/state.h"
#include "workspace/checkpoint_store.h"
#include "workspace/watch.h"

enum {
    EVICT_TIMEOUT_MS = 30000,
    MAX_TRIES = 16,
};

/* Returns the locked folder. `how` is 0 to wait, or LOCK_NB. */
static int lock_folder(const struct sandbox *sandbox, int how, struct error *err)
{
    for (int tries = 0;;) {
        AUTO_CLOSE int dir = sandbox_open_dir(sandbox, err);
        /* A sweep can take a folder that has no record yet, as soon as it is made. */
        if (dir == -ENOENT && ++tries < MAX_TRIES)
            continue;
        if (dir < 0)
            return dir;
        struct stat st;
        if (TEMP_FAILURE_RETRY(flock(dir, LOCK_EX | how)) < 0 || fstat(dir, &st) < 0)
            return error_errno(err, "cannot lock sandbox '%s'", sandbox->name);
        /* Whoever held the lock may have removed the folder. It is then made again. */
        if (st.st_nlink > 0)
            return take_fd(&dir);
    }
}

/* flock() has no time limit, so with a deadline it is tried again and again. */
static int lock_folder_by(const struct sandbox *sandbox, int64_t deadline_ms, struct error *err)
{
    if (deadline_ms == 0)
        return lock_folder(sandbox, 0, err);
    for (;;) {
        int dir = lock_folder(sandbox, LOCK_NB, err);
        if (dir != -EWOULDBLOCK || deadline_has_passed(deadline_ms))
            return dir;
        error_clear(err);
        usleep(5000);
    }
}

/*
 * Returns the locked folder of a sandbox that has stopped. Whoever holds the lock may be waiting for a sandbox that is
 * stuck, and gives up only once that is stopped. So the sandbox is stopped before each new try, and not only after.
 */
static int stop_and_lock(const struct sandbox *sandbox, struct error *err)
{
    int64_t deadline = 0;
    for (;;) {
        AUTO_CLOSE int dir = lock_folder(sandbox, LOCK_NB, err);
        if (dir < 0 && dir != -EWOULDBLOCK)
            return dir;
        int r = control_stop(sandbox, err);
        if (r < 0)
            return r;
        if (dir >= 0) {
            handover_finish(dir);
            return take_fd(&dir);
        }
        /* The holder's time begins after the first stop, which is slow for a VM that is stuck. */
        if (deadline == 0)
            deadline = monotonic_ms() + EVICT_TIMEOUT_MS;
        if (monotonic_ms() > deadline)
            return error_set(err, -EBUSY, "another command is busy with sandbox '%s'; end it first", sandbox->name);
        usleep(5000);
    }
}

static int remove_folder(const char *id, struct error *err)
{
    AUTO_FREE char *path = path_of_sandbox(id);
    return layers_remove_owner(path, err);
}

/* The record goes before the folder: a folder without a record is swept up, but the reverse would look whole. */
static int erase(const struct sandbox *sandbox, struct error *err)
{
    watch_end(sandbox);
    int r = sandbox_delete(sandbox, err);
    if (r < 0)
        return r;
    r = remove_folder(sandbox->id, err);
    if (sandbox->settings.is_private)
        checkpoint_stores_sweep();
    return r;
}

/*
 * The first step of a removal. A sandbox that is marked cannot start, and if we die the next command removes it. So it never
 * runs again after some of its secrets have gone.
 */
static int mark_for_removal(struct sandbox *stored, struct error *err)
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
    int r = sandbox_load_even_damaged(sandbox->id, &stored, err);
    if (r == 0)
        r = mark_for_removal(&stored, err);
    if (r == 0)
        r = caps_forget(sandbox, err);
    if (r == 0 && !sandbox->settings.anonymous)
        r = names_remember(sandbox, err);
    return r < 0 && r != -ENOENT ? r : erase(sandbox, err);
}

static int store_new(const struct sandbox *sandbox, struct error *err)
{
    state_keep_reserve();
    int r = sandbox->settings.ephemeral ? state_forgo_durability(err) : 0;
    if (r < 0)
        return r;
    r = clone_make(sandbox, err);
    if (r < 0)
        return r;
    r = private_begin(sandbox, err);
    return r < 0 ? r : sandbox_insert(sandbox, err);
}

/* The caller reports why the create failed, so a failure here is only told. */
static void undo_create(const struct sandbox *sandbox, bool was_stored)
{
    network_summary_report(sandbox, 0, true);
    state_make_room();
    AUTO_ERROR struct error err = { 0 };
    /* Secrets that were set in advance stay for the next attempt, but not a login that a hook has made. */
    if (was_stored && logins_forget(sandbox, &err) < 0)
        error_print(&err);
    if (erase(sandbox, &err) < 0 || caps_undo(sandbox, &err) < 0)
        error_print(&err);
}

int manage_create(const struct sandbox *sandbox, struct error *err)
{
    AUTO_CLOSE int dir = lock_folder(sandbox, 0, err);
    if (dir < 0)
        return dir;
    int r = store_new(sandbox, err);
    if (r < 0) {
        undo_create(sandbox, false);
        return r;
    }
    int control = start_sandbox(sandbox, dir, 0, err);
    if (control < 0)
        undo_create(sandbox, true);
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

int manage_lock_new(const struct sandbox *sandbox, struct error *err)
{
    return lock_folder(sandbox, 0, err);
}

int manage_lock(const struct sandbox *sandbox, struct error *err)
{
    AUTO_CLOSE int dir = lock_folder(sandbox, 0, err);
    if (dir < 0)
        return dir;
    AUTO_SANDBOX struct sandbox stored = { .id = xstrdup(sandbox->id), .name = xstrdup(sandbox->name) };
    int r = reload(&stored, err);
    return r < 0 ? r : take_fd(&dir);
}

/* Returns a connection that keeps the sandbox running. -ESRCH and -EPIPE mean that it does not run. */
static int join(const struct sandbox *sandbox, struct error *err)
{
    AUTO_CLOSE int control = control_connect(sandbox, err);
    if (control < 0)
        return control;
    AUTO_JSON json_t *reply = NULL;
    int r = control_ask(control, CONTROL_OP("stay"), NULL, &reply, err);
    if (r < 0)
        return r;
    if (json_get_int(reply, "edition") < SANDBOX_EDITION)
        notice("warning: sandbox '%s' was started by an older kitbox. It lacks this one's protections, and its secret "
               "commands and logins may fail. Run 'kitbox stop %s'; its next start keeps its files",
               sandbox->name, sandbox->name);
    return take_fd(&control);
}

static int start_again(const struct sandbox *sandbox, int dir, bool rescue, int64_t deadline_ms, struct error *err)
{
    if (sandbox->settings.ephemeral)
        return error_set(err, -ESRCH, "sandbox '%s' is being removed, or was run with --rm and has ended",
                         sandbox->name);
    /* A supervisor that no longer answers may still be on its way out. */
    int r = control_stop(sandbox, err);
    if (r < 0)
        return r;
    r = rescue ? 0 : disk_stops_check(sandbox, dir, err);
    return r < 0 ? r : start_sandbox(sandbox, dir, deadline_ms, err);
}

int manage_attach(struct sandbox *sandbox, bool rescue, int64_t deadline_ms, struct error *err)
{
    AUTO_CLOSE int dir = lock_folder_by(sandbox, deadline_ms, err);
    if (dir < 0)
        return dir;
    int r = reload(sandbox, err);
    if (r < 0)
        return r;
    r = sandbox_check_plan(sandbox, err);
    if (r < 0)
        return r;
    r = started_catch_up(sandbox, dir, rescue, err);
    if (r < 0)
        return r;
    int control = join(sandbox, err);
    if (control == -ESRCH || control == -EPIPE)
        return start_again(sandbox, dir, rescue, deadline_ms, err);
    return control;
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
    return layers_remove_owner(path, err);
}

/* An undone recreate may have left a root of this generation. It goes before the new plan is there to start on it. */
static int store_plan_afresh(void *context, struct error *err)
{
    const struct swap *swap = context;
    int r = store_plan(context, err);
    return r < 0 ? r : remove_root(swap->to, err);
}

/* After `failed`, the new root, did not start: the sandbox goes back to `previous`, and runs again if it did before. */
static int undo_replace(const struct sandbox *previous, const struct sandbox *failed, int dir, bool was_running,
                        struct error *err)
{
    state_make_room();
    int r = state_transaction(store_plan, &(struct swap){ failed, previous }, err);
    if (r < 0)
        return r;
    r = caps_undo(failed, err);
    if (r < 0)
        return r;
    r = remove_root(failed, err);
    if (r < 0 || !was_running)
        return r;
    AUTO_CLOSE int control = start_sandbox(previous, dir, 0, err);
    return MIN(control, 0);
}

int manage_replace(const struct sandbox *current, struct sandbox *next, struct error *err)
{
    next->settings.generation = current->settings.generation + 1;
    next->settings.is_stacked = false;
    bool was_running = control_is_running(current);
    AUTO_CLOSE int dir = stop_and_lock(current, err);
    if (dir < 0)
        return dir;
    watch_end(current);
    int r = state_transaction(store_plan_afresh, &(struct swap){ current, next }, err);
    if (r < 0)
        return r;

    int control = start_sandbox(next, dir, 0, err);
    /* The start decides the result. A failure to tidy up after it is only told. */
    AUTO_ERROR struct error later = { 0 };
    r = control < 0 ? undo_replace(current, next, dir, was_running, &later) : remove_root(current, &later);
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

int manage_check_removal(const struct sandbox *sandbox, struct error *err)
{
    int r = clone_check_fetched(sandbox, err);
    return r < 0 ? r : private_check_applied(sandbox, err);
}

int manage_remove(const struct sandbox *sandbox, struct error *err)
{
    int r = manage_check_removal(sandbox, err);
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
