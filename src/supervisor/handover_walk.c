#include "supervisor/handover_walk.h"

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

    uint64_t begun;
    pid_t walker;
    int channel;
    uv_poll_t *watch;
    bool again; /* once this walk has ended */
    struct handover_walk_waiter *waiters;
} walks = { .channel = -1 };

static void on_other_user(void)
{
    walks.user_changes++;
    if (walks.noted)
        return;
    AUTO_ERROR struct error err = { 0 };
    walks.noted = handover_note(walks.supervisor->dir, &walks.supervisor->spec, walks.started, &err) >= 0;
    if (!walks.noted && walks.user_changes == 1)
        error_print(&err);
}

void handover_walk_begin(struct supervisor *supervisor, time_t started)
{
    walks.supervisor = supervisor;
    walks.started = started;
    if (owners_may_differ(&supervisor->spec))
        supervisor->isolate->on_other_user = on_other_user;
}

uint64_t handover_walk_user_changes(void)
{
    return walks.user_changes;
}

static void answer_waiters(int result, const struct error *err)
{
    for (struct handover_walk_waiter **link = &walks.waiters, *waiter; (waiter = *link);) {
        if (waiter->walk > walks.begun) {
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
    if (walks.watch)
        uv_close((uv_handle_t *)take_ptr(&walks.watch), free_handle);
    close_fd(&walks.channel);
    if (walks.walker > 0) {
        kill(walks.walker, SIGKILL);
        spawn_wait(walks.walker);
    }
    walks.walker = 0;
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
    fcntl(walks.channel, F_SETFL, 0);
    finish_walk(message_receive_reply(walks.channel, "the process that hands files over", NULL, NULL, &err), &err);
    if (walks.again)
        start_walk();
}

/* The lowest descriptor of a private workspace from `first` on, or -1. */
static int next_view(int first)
{
    int next = -1;
    LIST_EACH(view, &walks.supervisor->views.list)
        if (view->fd >= first && (next < 0 || view->fd < next))
            next = view->fd;
    return next;
}

static int close_all_but_views(int first)
{
    for (int view; (view = next_view(first)) >= 0; first = view + 1)
        if (view > first && close_range((unsigned)first, (unsigned)view - 1, 0) < 0)
            return -1;
    return close_range((unsigned)first, ~0U, 0);
}

/* A copy of a client's or a port's socket in the child would keep it open. */
static __attribute__((noreturn)) void walk_and_report(int channel)
{
    signal(SIGTERM, SIG_DFL);
    if (dup2(channel, HELPER_CHANNEL_FD) < 0 || close_all_but_views(HELPER_CHANNEL_FD + 1) < 0)
        _exit(1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct error err = { 0 };
    int r = owners_settle_here(&walks.supervisor->spec, walks.started, &err);
    _exit(message_send_result(HELPER_CHANNEL_FD, r, &err) < 0);
}

static int fork_walker(struct error *err)
{
    AUTO_CLOSE int theirs = -1;
    int r = make_socket_pair(&walks.channel, &theirs, err);
    if (r < 0)
        return r;
    walks.walker = fork();
    if (walks.walker < 0)
        return error_errno(err, "cannot start the process that hands files over");
    if (walks.walker == 0)
        walk_and_report(theirs);
    AUTO_FREE uv_poll_t *watch = xmalloc(sizeof *watch);
    r = uv_poll_init(walks.supervisor->loop, watch, walks.channel);
    if (r < 0)
        return error_code(err, r, "cannot follow the process that hands files over");
    walks.watch = take_ptr(&watch);
    uv_poll_start(walks.watch, UV_READABLE, on_result);
    return 0;
}

static void start_walk(void)
{
    walks.again = walks.walker > 0;
    if (walks.again)
        return;
    walks.begun++;
    walks.changes_at_last_walk = walks.user_changes;
    AUTO_ERROR struct error err = { 0 };
    int r = fork_walker(&err);
    if (r < 0)
        finish_walk(r, &err);
}

void handover_walk_soon(void)
{
    if (walks.user_changes != walks.changes_at_last_walk)
        start_walk();
}

void handover_walk_await(struct handover_walk_waiter *waiter)
{
    waiter->walk = walks.begun + 1;
    waiter->next = walks.waiters;
    walks.waiters = waiter;
    start_walk();
}

void handover_walk_cancel(struct handover_walk_waiter *waiter)
{
    struct handover_walk_waiter **link = &walks.waiters;
    while (*link && *link != waiter)
        link = &(*link)->next;
    if (*link)
        *link = waiter->next;
}

void handover_walk_end(void)
{
    end_walker();
    if (walks.noted) {
        handover_finish(walks.supervisor->dir);
        return;
    }
    /* A full disk has no room for the note. */
    AUTO_ERROR struct error err = { 0 };
    if (walks.user_changes > 0 && owners_settle(&walks.supervisor->spec, walks.started, &err) < 0)
        error_print(&err);
}
