#include "supervisor/settle.h"

#include <signal.h>
#include <sys/prctl.h>

#include "base/alloc.h"
#include "base/process.h"
#include "isolate/handover.h"
#include "isolate/owners.h"

static struct {
    struct supervisor *supervisor;
    time_t started;
    bool noted;
    uint64_t user_changes, changes_at_last_walk;

    uint64_t walks; /* begun so far */
    pid_t walker;
    int channel;
    uv_poll_t *watch;
    bool again; /* once this walk has ended */
    struct settle_waiter *waiters;
} settle = { .channel = -1 };

static void on_other_user(void)
{
    settle.user_changes++;
    if (settle.noted)
        return;
    AUTO_ERROR struct error err = { 0 };
    settle.noted = handover_note(settle.supervisor->dir, &settle.supervisor->spec, settle.started, &err) >= 0;
    if (!settle.noted && settle.user_changes == 1)
        error_print(&err);
}

void settle_begin(struct supervisor *supervisor, time_t started)
{
    settle.supervisor = supervisor;
    settle.started = started;
    if (owners_may_differ(&supervisor->spec))
        supervisor->isolate->on_other_user = on_other_user;
}

uint64_t settle_user_changes(void)
{
    return settle.user_changes;
}

static void answer_waiters(int result, const struct error *err)
{
    for (struct settle_waiter **link = &settle.waiters, *waiter; (waiter = *link);) {
        if (waiter->walk > settle.walks) {
            link = &waiter->next;
            continue;
        }
        *link = waiter->next;
        waiter->done(waiter, result, err);
    }
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

static void end_walker(void)
{
    if (settle.watch)
        uv_close((uv_handle_t *)take_ptr(&settle.watch), free_handle);
    close_fd(&settle.channel);
    if (settle.walker > 0) {
        kill(settle.walker, SIGKILL);
        spawn_wait(settle.walker);
    }
    settle.walker = 0;
}

static void finish_walk(int result, const struct error *err)
{
    end_walker();
    if (result < 0)
        error_print(err);
    answer_waiters(result, err);
}

static void start_walk(void);

static void on_result(UNUSED uv_poll_t *watch, UNUSED int status, UNUSED int events)
{
    AUTO_ERROR struct error err = { 0 };
    fcntl(settle.channel, F_SETFL, 0);
    finish_walk(message_receive_reply(settle.channel, "the process that hands files over", NULL, NULL, &err), &err);
    if (settle.again)
        start_walk();
}

/* A copy of a client's or a port's socket in the child would keep it open. */
static __attribute__((noreturn)) void walk_and_report(int channel)
{
    signal(SIGTERM, SIG_DFL);
    if (dup2(channel, HELPER_CHANNEL_FD) < 0 || close_range(HELPER_CHANNEL_FD + 1, ~0U, 0) < 0)
        _exit(1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct error err = { 0 };
    int r = owners_settle_here(&settle.supervisor->spec, settle.started, &err);
    _exit(message_send_result(HELPER_CHANNEL_FD, r, &err) < 0);
}

static int fork_walker(struct error *err)
{
    AUTO_CLOSE int theirs = -1;
    int r = make_socket_pair(&settle.channel, &theirs, err);
    if (r < 0)
        return r;
    settle.walker = fork();
    if (settle.walker < 0)
        return error_errno(err, "cannot start the process that hands files over");
    if (settle.walker == 0)
        walk_and_report(theirs);
    AUTO_FREE uv_poll_t *watch = xmalloc(sizeof *watch);
    r = uv_poll_init(settle.supervisor->loop, watch, settle.channel);
    if (r < 0)
        return error_code(err, r, "cannot follow the process that hands files over");
    settle.watch = take_ptr(&watch);
    uv_poll_start(settle.watch, UV_READABLE, on_result);
    return 0;
}

static void start_walk(void)
{
    settle.again = settle.walker > 0;
    if (settle.again)
        return;
    settle.walks++;
    settle.changes_at_last_walk = settle.user_changes;
    AUTO_ERROR struct error err = { 0 };
    int r = fork_walker(&err);
    if (r < 0)
        finish_walk(r, &err);
}

void settle_soon(void)
{
    if (settle.user_changes != settle.changes_at_last_walk)
        start_walk();
}

void settle_await(struct settle_waiter *waiter)
{
    waiter->walk = settle.walks + 1;
    waiter->next = settle.waiters;
    settle.waiters = waiter;
    start_walk();
}

void settle_cancel(struct settle_waiter *waiter)
{
    struct settle_waiter **link = &settle.waiters;
    while (*link && *link != waiter)
        link = &(*link)->next;
    if (*link)
        *link = waiter->next;
}

void settle_end(void)
{
    end_walker();
    if (settle.noted) {
        handover_finish(settle.supervisor->dir);
        return;
    }
    /* A full disk has no room for the note. */
    AUTO_ERROR struct error err = { 0 };
    if (settle.user_changes > 0 && owners_settle(&settle.supervisor->spec, settle.started, &err) < 0)
        error_print(&err);
}
