/*
 * Making sandboxes from one that exists.
 *
 * The forks are first stored as ephemeral and anonymous. That takes their names, and has the next command remove them with
 * their volumes and secrets if we are killed. One transaction at the end makes all of them ordinary sandboxes.
 */
#include "base/alloc.h"
#include "caps/table.h"
#include "control/control.h"
#include "isolate/handover.h"
#include "linux/disk_reserve.h"
#include "sandbox/create/naming.h"
#include "sandbox/fork/draft.h"
#include "sandbox/fork/files.h"
#include "sandbox/fork/layers.h"
#include "sandbox/fork/secrets.h"
#include "sandbox/kitbox.h"
#include "sandbox/manage.h"
#include "sandbox/names.h"
#include "sandbox/started.h"
#include "store/state.h"
#include "workspace/private_files.h"

enum {
    MAX_FORKS = 500, /* in one call, which holds a descriptor for each */
};

struct fork {
    struct sandbox sandbox;
    int lock;
};

struct forking {
    struct sandbox source;
    int source_lock;
    LIST_TYPE(struct fork) forks;
};

static void forking_free(struct forking *forking)
{
    LIST_EACH(fork, &forking->forks) {
        sandbox_free(&fork->sandbox);
        close_fd(&fork->lock);
    }
    free(forking->forks.items);
    sandbox_free(&forking->source);
    close_fd(&forking->source_lock);
}

static int name_is_taken(const char *name, struct error *err)
{
    return error_set(err, -EEXIST, "sandbox '%s' exists; remove it with 'kitbox rm', or choose another name", name);
}

static int check_name(const char *name, struct error *err)
{
    int r = naming_check(name, err);
    if (r < 0)
        return r;
    AUTO_SANDBOX struct sandbox other = { 0 };
    r = kitbox_find_even_damaged(name, &other, err);
    if (r != -ENOENT)
        return r < 0 ? r : name_is_taken(name, err);
    error_clear(err);
    AUTO_NAME_USE struct name_use use = { 0 };
    r = names_look_up(name, &use, err);
    if (r < 0)
        return r;
    if (use.has_data)
        return error_refuse(err,
                            "the name '%s' holds the data of an earlier sandbox; choose another name, or remove that "
                            "data ('kitbox volume rm %s')",
                            name, name);
    if (use.has_secrets)
        return error_refuse(err,
                            "secrets are stored for the name '%s'; choose another name, or remove them and set them "
                            "after the fork ('kitbox secret ls' lists them)",
                            name);
    return 0;
}

static int check_names(const struct strv *names, struct error *err)
{
    if (names->len == 0 || names->len > MAX_FORKS)
        return error_set(err, -EINVAL, "one command makes from 1 to %d forks", MAX_FORKS);
    AUTO_STRV struct strv seen = { 0 };
    STRV_EACH(name, names) {
        if (strv_contains(&seen, name))
            return error_set(err, -EINVAL, "the name '%s' is given twice", name);
        strv_add(&seen, name);
        int r = check_name(name, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Files that are being written would be caught halfway, and an overlay cannot be frozen while it is mounted. */
static int stop_source(const struct sandbox *source, int dir, struct error *err)
{
    if (control_is_running(source) && !started_is_idle(source))
        return error_refuse(err,
                            "sandbox '%s' is at work, so a fork could catch its files half written; wait for its "
                            "commands to end, or run 'kitbox stop %s', which keeps its files",
                            source->name, source->name);
    int r = control_stop(source, err);
    if (r < 0)
        return r;
    handover_finish(dir);
    return 0;
}

static int hold_source(const struct sandbox *given, struct forking *forking, struct error *err)
{
    forking->source_lock = manage_lock(given, err);
    if (forking->source_lock < 0)
        return forking->source_lock;
    struct sandbox *source = &forking->source;
    int r = sandbox_load(given->id, source, err);
    if (r < 0)
        return r;
    r = sandbox_check_plan(source, err);
    if (r < 0)
        return r;
    if (source->settings.ephemeral)
        return error_refuse(err, "sandbox '%s' is being removed, or was run with --rm; fork one that is kept",
                            source->name);
    return stop_source(source, forking->source_lock, err);
}

/* Another command may change the record at any time, so it is read again in the transaction. */
static int mark_stacked(const struct sandbox *source, struct error *err)
{
    AUTO_SANDBOX struct sandbox stored = { 0 };
    int r = sandbox_load(source->id, &stored, err);
    if (r < 0 || stored.settings.is_stacked || stored.settings.isolation != ISOLATION_NS)
        return r;
    stored.settings.is_stacked = true;
    return sandbox_update(&stored, err);
}

static int store_unfinished(void *context, struct error *err)
{
    const struct forking *forking = context;
    LIST_EACH(fork, &forking->forks) {
        int r = sandbox_insert(&fork->sandbox, err);
        if (r < 0)
            return r == -EEXIST ? name_is_taken(fork->sandbox.name, err) : r;
    }
    return mark_stacked(&forking->source, err);
}

static int store_finished(void *context, struct error *err)
{
    const struct forking *forking = context;
    LIST_EACH(fork, &forking->forks) {
        AUTO_SANDBOX struct sandbox stored = { 0 };
        int r = sandbox_load(fork->sandbox.id, &stored, err);
        if (r < 0)
            return r;
        stored.settings.ephemeral = stored.settings.anonymous = false;
        r = sandbox_update(&stored, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_fork(struct forking *forking, const char *name, struct error *err)
{
    struct fork fork = { 0 };
    fork_draft(&forking->source, name, &fork.sandbox);
    struct settings *settings = &fork.sandbox.settings;
    settings->ephemeral = settings->anonymous = true;
    settings->is_stacked = settings->isolation == ISOLATION_NS;
    fork.lock = manage_lock_new(&fork.sandbox, err);
    LIST_ADD(&forking->forks, fork);
    return MIN(fork.lock, 0);
}

static int fill_fork(const struct sandbox *source, const struct sandbox *fork, struct error *err)
{
    int r = fork_files_give(source, fork, err);
    if (r < 0)
        return r;
    r = source->settings.is_private ? private_files_fork(source, fork, err) : 0;
    if (r < 0)
        return r;
    return fork_secrets_copy(source, fork, err);
}

static int make_forks(struct forking *forking, const struct strv *names, struct error *err)
{
    STRV_EACH(name, names) {
        int r = add_fork(forking, name, err);
        if (r < 0)
            return r;
    }
    int r = state_transaction(store_unfinished, forking, err);
    if (r < 0)
        return r;
    r = fork_files_freeze(&forking->source, err);
    if (r < 0)
        return r;
    LIST_EACH(fork, &forking->forks) {
        r = fill_fork(&forking->source, &fork->sandbox, err);
        if (r < 0)
            return r;
    }
    /* After a merge the old layers may be unused. This comes before the last step, so that a kill leaves a reason to sweep. */
    layers_sweep();
    return state_transaction(store_finished, forking, err);
}

/* The caller reports why the fork failed. What cannot be removed now goes with a later command. */
static void remove_forks(struct forking *forking)
{
    AUTO_ERROR struct error ignored = { 0 };
    LIST_EACH(fork, &forking->forks) {
        close_fd(&fork->lock);
        manage_discard(&fork->sandbox, &ignored);
    }
}

/* Says where the forks differ from copies that have everything to themselves. */
static void report(const struct sandbox *source)
{
    const struct settings *settings = &source->settings;
    LIST_EACH(workspace, &settings->workspaces)
        if (!workspace->read_only && !settings->is_private && !settings_clone_workspace(settings, workspace_index))
            notice("the forks and sandbox '%s' all write to the same %s. Forks of a sandbox made with --private each "
                   "have their own",
                   source->name, workspace->path);
    bool has_fixed_port = false;
    LIST_EACH(port, &settings->ports)
        has_fixed_port |= port->host_port != 0;
    if (has_fixed_port)
        notice("sandbox '%s' keeps its host ports. A fork gets free ones at each start, which 'kitbox ports' lists",
               source->name);
    fork_secrets_report(source);
}

int kitbox_fork(const struct sandbox *sandbox, const struct strv *names, const struct results *made, struct error *err)
{
    int r = disk_reserve_check(err);
    if (r < 0)
        return r;
    r = check_names(names, err);
    if (r < 0)
        return r;
    CLEANUP(forking_free) struct forking forking = { .source_lock = -1 };
    r = hold_source(sandbox, &forking, err);
    if (r < 0)
        return r;
    r = make_forks(&forking, names, err);
    if (r < 0) {
        remove_forks(&forking);
        return error_wrap(err, r, "cannot fork sandbox '%s'", sandbox->name);
    }
    report(&forking.source);
    STRV_EACH(name, names)
        made->add(made->context, name);
    return 0;
}
