#include <sys/socket.h>

#include "base/alloc.h"
#include "base/env.h"
#include "base/message.h"
#include "base/text.h"
#include "caps/table.h"
#include "compose/plan.h"
#include "supervisor/blocked_news.h"
#include "supervisor/boot_process.h"
#include "supervisor/guard_watch.h"
#include "supervisor/handover_walk.h"
#include "supervisor/jobs.h"
#include "supervisor/monitor.h"
#include "supervisor/publish.h"
#include "supervisor/socket_relay.h"
#include "supervisor/supervisor.h"
#include "wire/control.h"
#include "wire/job.h"

enum {
    IDLE_STOP_MS = 30000,
    ANSWER_LATER = 1, /* from a handler */
};

/* A command's connection. */
struct client {
    uv_poll_t watch;
    struct supervisor *supervisor;
    int fd;
    bool uses_sandbox;
    bool starter;
    struct job *job;       /* that it relays itself, or null */
    uint64_t user_changes; /* the count when it connected */
    struct handover_walk_waiter waiter;
    struct services_waiter services_waiter;
};

struct call {
    struct client *client;
    struct supervisor *supervisor;
    const json_t *request;
    json_t *result;
    struct message_fds received, reply;
};

static void on_idle(uv_timer_t *timer)
{
    uv_stop(timer->loop);
}

void supervisor_begin_use(struct supervisor *supervisor)
{
    supervisor->users++;
    uv_timer_stop(&supervisor->idle);
}

static void begin_use(struct client *client)
{
    if (!client->uses_sandbox)
        supervisor_begin_use(client->supervisor);
    client->uses_sandbox = true;
}

void supervisor_end_use(struct supervisor *supervisor)
{
    if (--supervisor->users > 0)
        return;
    if (supervisor->sandbox.settings.ephemeral) {
        uv_stop(supervisor->loop);
        return;
    }
    handover_walk_soon();
    if (!supervisor->pinned && !supervisor->stays_up)
        uv_timer_start(&supervisor->idle, on_idle, IDLE_STOP_MS, 0);
}

static int do_stay(struct call *call, struct error *err)
{
    if (guard_watch_stops_now(call->supervisor))
        return error_set(err, -ESRCH, "the sandbox is stopping");
    begin_use(call->client);
    json_object_set_new(call->result, "edition", json_integer(SANDBOX_EDITION));
    return 0;
}

static int do_open(struct call *call, struct error *err)
{
    struct isolate *isolate = call->supervisor->isolate;
    json_object_set_new(call->result, "hasJobs", json_true());
    int stream = isolate->backend->connect(isolate, err);
    if (stream >= 0)
        call->reply = (struct message_fds){ { stream }, 1 };
    return MIN(stream, 0);
}

static int do_job(struct call *call, struct error *err)
{
    if (call->client->job)
        return error_set(err, -EBUSY, "this connection has a job already");
    return jobs_begin(call->supervisor, call->request, &call->received, call->client->user_changes, call->result,
                      &call->client->job, err);
}

static int do_jobs(struct call *call, UNUSED struct error *err)
{
    json_object_set_new(call->result, "jobs", jobs_list());
    return 0;
}

static int do_attach(struct call *call, struct error *err)
{
    return jobs_attach(call->request, &call->received, err);
}

static int do_wait(struct call *call, struct error *err)
{
    int r = jobs_await(call->request, call->client->fd, err);
    return r < 0 ? r : ANSWER_LATER;
}

static int do_record(struct call *call, struct error *err)
{
    return recorder_start(call->supervisor->loop, &call->received, err);
}

static int do_pin(struct call *call, UNUSED struct error *err)
{
    call->supervisor->pinned = true;
    uv_timer_stop(&call->supervisor->idle);
    return 0;
}

static int do_unpin(struct call *call, UNUSED struct error *err)
{
    call->supervisor->pinned = false;
    return 0;
}

static int do_idle(struct call *call, struct error *err)
{
    if (call->supervisor->users > 0 || call->supervisor->pinned || call->supervisor->stays_up)
        return error_set(err, -EBUSY, "the sandbox is in use");
    return 0;
}

static void on_settled(struct handover_walk_waiter *waiter, int result, const struct error *err)
{
    const struct client *client = waiter->data;
    message_send_result(client->fd, result, err);
}

/* A command has ended. It also hears now if one of its processes was killed for memory. */
static int do_settle(struct call *call, UNUSED struct error *err)
{
    if (call->client->job)
        jobs_end(take_ptr(&call->client->job), (int)json_get_int(call->request, "status"),
                 json_get_bool(call->request, "timedOut"));
    monitor_collect();
    /* The end of the connection will be its answer, once the sandbox has stopped. */
    if (monitor_has_explained())
        return ANSWER_LATER;
    struct client *client = call->client;
    if (client->user_changes == handover_walk_user_changes())
        return 0;
    handover_walk_cancel(&client->waiter);
    client->waiter = (struct handover_walk_waiter){ .done = on_settled, .data = client };
    handover_walk_await(&client->waiter);
    return ANSWER_LATER;
}

static int do_news(struct call *call, struct error *err)
{
    return blocked_news_subscribe(call->request, &call->received, err);
}

static int do_reload(struct call *call, struct error *err)
{
    struct supervisor *supervisor = call->supervisor;
    AUTO_SANDBOX struct sandbox stored = { 0 };
    int r = sandbox_load(supervisor->sandbox.id, &stored, err);
    if (r < 0)
        return r;
    json_decref(supervisor->sandbox.network);
    supervisor->sandbox.network = take_ptr(&stored.network);
    return proxy_client_update(supervisor->proxy, supervisor->phase, err);
}

int supervisor_apply_services(struct supervisor *supervisor, const struct sandbox *sandbox, struct error *err)
{
    AUTO_SETUP struct setup setup = { 0 };
    int r = caps_setup(sandbox, supervisor->phase, SETUP_SERVICES, &setup, err);
    if (r < 0)
        return r;
    return services_apply(supervisor->services, &setup.services, &supervisor->service_warnings, err);
}

/* We may have outlived the login session that started us, and its agent. The sender's is the one that works now. */
static int apply_services_for_sender(struct call *call, const struct sandbox *stored, struct error *err)
{
    const char *ours = env_get(ENV_SSH_AUTH_SOCK);
    env_set(ENV_SSH_AUTH_SOCK, json_get_str(call->request, "sshAuthSock"));
    int r = supervisor_apply_services(call->supervisor, stored, err);
    env_set(ENV_SSH_AUTH_SOCK, ours);
    return r;
}

static int do_apply(struct call *call, struct error *err)
{
    struct supervisor *supervisor = call->supervisor;
    AUTO_SANDBOX struct sandbox stored = { 0 };
    int r = sandbox_load(supervisor->sandbox.id, &stored, err);
    if (r == 0)
        r = sandbox_check_plan(&stored, err);
    if (r < 0)
        return r;
    r = apply_services_for_sender(call, &stored, err);
    if (r < 0)
        return r;
    json_decref(supervisor->sandbox.plan);
    supervisor->sandbox.plan = take_ptr(&stored.plan);
    AUTO_SETUP struct setup setup = { 0 };
    r = caps_setup(&supervisor->sandbox, supervisor->phase, SETUP_SUPERVISION, &setup, err);
    if (r < 0)
        return r;
    supervisor->stays_up = setup.stays_up;
    return do_reload(call, err);
}

static void on_services_up(struct services_waiter *waiter, int result, const struct error *err)
{
    const struct client *client = waiter->data;
    if (result < 0) {
        message_send_result(client->fd, result, err);
        return;
    }
    struct strv *warnings = &client->supervisor->service_warnings;
    AUTO_JSON json_t *reply = json_pack("{s:[]}", "warnings");
    STRV_EACH(warning, warnings) {
        AUTO_FREE char *printable = text_printable(warning);
        json_array_append_new(json_object_get(reply, "warnings"), json_string(printable));
    }
    strv_free(warnings);
    message_send(client->fd, reply, NULL);
}

static int do_services(struct call *call, UNUSED struct error *err)
{
    struct client *client = call->client;
    client->services_waiter = (struct services_waiter){ .done = on_services_up, .data = client };
    services_await(call->supervisor->services, &client->services_waiter);
    return ANSWER_LATER;
}

static int do_socket(struct call *call, struct error *err)
{
    int stream = socket_relay_add(call->supervisor, (size_t)json_get_int(call->request, "index"), err);
    if (stream >= 0)
        call->reply = (struct message_fds){ { stream }, 1 };
    return MIN(stream, 0);
}

static int do_view(struct call *call, struct error *err)
{
    LIST_EACH(view, &call->supervisor->views.list) {
        if (!streq(view->folder, json_get_str(call->request, "folder")))
            continue;
        int copy = fcntl(view->fd, F_DUPFD_CLOEXEC, 0);
        if (copy < 0)
            return error_errno(err, "cannot pass on the private copy of %s", view->folder);
        call->reply = (struct message_fds){ { copy }, 1 };
        return 0;
    }
    return error_set(err, -ENOENT, "the sandbox has no private copy of %s", json_get_text(call->request, "folder"));
}

static int do_relay(struct call *call, struct error *err)
{
    return socket_relay_start(call->supervisor, err);
}

static int do_publish(struct call *call, struct error *err)
{
    return publish_apply(call->supervisor, json_object_get(call->request, "ports"), err);
}

static int do_installed(struct call *call, struct error *err)
{
    call->supervisor->phase = "runtime";
    int r = supervisor_apply_services(call->supervisor, &call->supervisor->sandbox, err);
    if (r < 0)
        return r;
    return do_reload(call, err);
}

static int do_ready(struct call *call, UNUSED struct error *err)
{
    call->supervisor->ready = true;
    return 0;
}

static const struct {
    const char *op;
    int (*handle)(struct call *call, struct error *err);
} operations[] = {
    { "stay", do_stay },         { "open", do_open },
    { "job", do_job },           { "pin", do_pin },
    { "settle", do_settle },     { "reload", do_reload },
    { "ready", do_ready },       { "publish", do_publish },
    { "record", do_record },     { "installed", do_installed },
    { "services", do_services }, { "apply", do_apply },
    { "idle", do_idle },         { "unpin", do_unpin },
    { "socket", do_socket },     { "relay", do_relay },
    { "news", do_news },         { "view", do_view },
    { "jobs", do_jobs },         { "attach", do_attach },
    { "wait", do_wait },         { "reload-requests", do_reload },
};

static int dispatch(struct call *call, struct error *err)
{
    bool is_understood = json_get_int(call->request, "version") <= CONTROL_VERSION;
    TABLE_EACH(operation, operations)
        if (is_understood && streq(operation->op, json_get_str(call->request, "op")))
            return operation->handle(call, err);
    return error_set(err, -ENOSYS, "the sandbox was started by an older kitbox; stop it and try again");
}

static int answer(struct client *client)
{
    AUTO_JSON json_t *request = NULL, *done = json_object();
    struct call call = { .client = client, .supervisor = client->supervisor, .result = done };
    AUTO_ERROR struct error err = { 0 };
    int r = message_receive(client->fd, &request, &call.received);
    if (r == 0) {
        call.request = request;
        r = dispatch(&call, &err);
        if (r == ANSWER_LATER)
            r = 0;
        else
            r = r < 0 ? message_send_result(client->fd, r, &err) : message_send(client->fd, done, &call.reply);
    }
    message_fds_close(&call.received);
    message_fds_close(&call.reply);
    return r;
}

static void on_closed(uv_handle_t *watch)
{
    struct client *client = watch->data;
    close(client->fd);
    free(client);
}

static void on_readable(uv_poll_t *watch, int status, UNUSED int events)
{
    struct client *client = watch->data;
    if (status == 0 && answer(client) == 0)
        return;
    handover_walk_cancel(&client->waiter);
    services_cancel(client->supervisor->services, &client->services_waiter);
    jobs_cancel_waits(client->fd);
    if (client->job)
        jobs_end(client->job, JOB_STATUS_HUNG_UP, false);
    if (client->starter && !client->supervisor->ready) {
        boot_process_kill();
        uv_stop(watch->loop);
    } else if (client->uses_sandbox) {
        supervisor_end_use(client->supervisor);
    }
    uv_close((uv_handle_t *)watch, on_closed);
}

/* Takes ownership of `fd`. */
static struct client *add_client(struct supervisor *supervisor, int fd)
{
    struct client *client = xmalloc(sizeof *client);
    *client = (struct client){ .supervisor = supervisor, .fd = fd, .user_changes = handover_walk_user_changes() };
    if (uv_poll_init(supervisor->loop, &client->watch, fd) < 0) {
        close(fd);
        free(client);
        return NULL;
    }
    /* Requests are small and come whole, from the user's own commands. A stalled one is dropped. */
    struct timeval patience = { .tv_sec = 2 };
    fcntl(fd, F_SETFL, 0);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    client->watch.data = client;
    uv_poll_start(&client->watch, UV_READABLE, on_readable);
    return client;
}

static void on_connection(uv_poll_t *watch, UNUSED int status, UNUSED int events)
{
    int listener = -1;
    uv_fileno((uv_handle_t *)watch, &listener);
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0)
        add_client(watch->data, fd);
}

int requests_serve(struct supervisor *supervisor, int listener, int starter, int boot, struct error *err)
{
    uv_timer_init(supervisor->loop, &supervisor->idle);
    struct client *first = add_client(supervisor, fcntl(starter, F_DUPFD_CLOEXEC, 0));
    if (!add_client(supervisor, boot) || !first || uv_poll_init(supervisor->loop, &supervisor->listener, listener) < 0)
        return error_set(err, -EIO, "the supervisor cannot watch its sockets");
    first->starter = true;

    begin_use(first);
    supervisor->listener.data = supervisor;
    uv_poll_start(&supervisor->listener, UV_READABLE, on_connection);
    return 0;
}
