/*
 * The loop of one connection. libssh gets no callbacks for requests, so it queues them, and a reply can wait for the
 * sandbox while other channels go on.
 *
 * The server never opens a channel itself. So whatever a client offers, nothing can be forwarded out of the sandbox.
 */
#include "ssh/helper/connection.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/list.h"
#include "ssh/helper/forward.h"
#include "ssh/helper/session.h"

enum {
    MAX_CHANNELS = 256,
    /* ssh's own errors may be a pipe that nobody reads, and a write to a full one would stall every channel. */
    MAX_COMPLAINTS = 20,
    /* libssh reads as little as 4 KiB at a time. */
    READS_IN_A_TURN = 64,
    /* For a forwarding to pass on its last bytes, once the sandbox has stopped. */
    STOP_GRACE_MS = 1000,
};

struct connection {
    ssh_session session;
    struct ssh_counter_struct traffic;
    const char *host;
    struct login login;
    bool has_stopped; /* the sandbox has */
    int64_t grace_ms; /* until when forwardings may then go on, or 0 */
    int children;     /* a signalfd */
    LIST_TYPE(struct channel *) channels;
    unsigned complaints;
};

static void connection_free(struct connection *connection)
{
    ssh_set_counters(connection->session, NULL, NULL);
    LIST_EACH(channel, &connection->channels)
        channel_destroy(*channel);
    free(connection->channels.items);
    login_free(&connection->login);
    close_fd(&connection->children);
}

static void refuse(struct connection *connection, ssh_message request, const struct error *cause)
{
    if (cause->message && connection->complaints++ < MAX_COMPLAINTS)
        error_print(cause);
    ssh_message_reply_default(request);
}

/* Whoever can start this program can run `kitbox exec` too, so there is nothing to prove. ssh tries "none" first. */
static int log_in(struct connection *connection, ssh_message request, struct error *err)
{
    if (connection->login.control >= 0)
        return 0;
    int r = login_open(connection->host, ssh_message_auth_user(request) ?: "", &connection->login, err);
    if (r < 0)
        return r;
    ssh_message_auth_reply_success(request, false);
    return 0;
}

static int stopped_error(const struct connection *connection, struct error *err)
{
    return error_set(err, -EPIPE, "sandbox '%s' has stopped", connection->login.sandbox_name);
}

/* A forwarding keeps the request. */
static int open_channel(struct connection *connection, ssh_message *request, struct error *err)
{
    int type = ssh_message_subtype(*request);
    if (connection->login.control < 0)
        return -ENOTCONN;
    if (connection->has_stopped)
        return stopped_error(connection, err);
    if (type != SSH_CHANNEL_SESSION && type != SSH_CHANNEL_DIRECT_TCPIP)
        return error_refuse(err, "only TCP ports can be forwarded to the sandbox, and no Unix socket or tunnel");
    if (connection->channels.len >= MAX_CHANNELS)
        return error_set(err, -EMFILE, "an SSH connection has a limit of %d channels", MAX_CHANNELS);

    struct channel *channel = channel_create();
    channel->is_session = type == SSH_CHANNEL_SESSION;
    int r;
    if (channel->is_session) {
        r = channel_accept(channel, *request) ? 0 : -EIO;
    } else {
        channel->opening = take_ptr(request);
        r = forward_begin(channel, &connection->login, err);
        if (r < 0)
            *request = take_ptr(&channel->opening);
    }
    if (r < 0)
        channel_destroy(channel);
    else
        LIST_ADD(&connection->channels, channel);
    return r;
}

static int pass_to_channel(struct connection *connection, ssh_message request, struct error *err)
{
    LIST_EACH(item, &connection->channels) {
        struct channel *channel = *item;
        if (channel->ssh != ssh_message_channel_request_channel(request) || !channel->is_session)
            continue;
        /* A reply must not follow the close. */
        if (channel->sent_close)
            return 0;
        int r = session_take_request(channel, request, &connection->login, err);
        if (r == 0)
            ssh_message_channel_request_reply_success(request);
        return r;
    }
    return -ENOENT;
}

static void free_request(ssh_message *request)
{
    ssh_message_free(*request);
}

/* Takes ownership of the request. Fails only where the connection must end. */
static int take_request(struct connection *connection, ssh_message owned, struct error *err)
{
    CLEANUP(free_request) ssh_message request = owned;
    AUTO_ERROR struct error cause = { 0 };
    int r = -ENOSYS;
    switch (ssh_message_type(request)) {
    case SSH_REQUEST_SERVICE:
        ssh_message_service_reply_success(request);
        return 0;
    case SSH_REQUEST_AUTH:
        return log_in(connection, request, err);
    case SSH_REQUEST_CHANNEL_OPEN:
        r = open_channel(connection, &request, &cause);
        break;
    case SSH_REQUEST_CHANNEL:
        r = pass_to_channel(connection, request, &cause);
        break;
    case SSH_REQUEST_GLOBAL:
        if (ssh_message_subtype(request) == SSH_GLOBAL_REQUEST_TCPIP_FORWARD)
            r = error_refuse(&cause, "remote forwarding is refused, since it would pass the sandbox's network rules");
        break;
    default:
        break;
    }
    if (r < 0)
        refuse(connection, request, &cause);
    return 0;
}

/* It leaves libssh's queue empty. */
static int take_requests(struct connection *connection, struct error *err)
{
    for (int reads = 0; reads < READS_IN_A_TURN; reads++) {
        uint64_t before = connection->traffic.in_bytes;
        for (ssh_message request; (request = ssh_message_get(connection->session));) {
            int r = take_request(connection, request, err);
            if (r < 0)
                return r;
        }
        if (connection->traffic.in_bytes == before)
            break;
    }
    return 0;
}

/* A queued request points to its channel, so this may run only while the queue is empty. */
static void remove_finished(struct connection *connection)
{
    for (size_t i = connection->channels.len; i-- > 0;) {
        if (!connection->channels.items[i]->is_finished)
            continue;
        channel_destroy(connection->channels.items[i]);
        LIST_REMOVE(&connection->channels, i);
    }
}

static bool await_forwarding(struct connection *connection, struct channel *channel)
{
    AUTO_ERROR struct error cause = { 0 };
    int r = forward_continue(channel, &cause);
    if (r < 0) {
        refuse(connection, channel->opening, &cause);
        channel->is_finished = true;
    }
    return r != 0;
}

static bool is_write_pending(const struct connection *connection)
{
    return ssh_get_status(connection->session) & SSH_WRITE_PENDING;
}

/* Tells whether another turn may find more to do, without any descriptor saying so. */
static bool move_channels(struct connection *connection)
{
    uint64_t before = connection->traffic.in_bytes;
    /* Decided once for all, so that a busy channel cannot keep those after it from their turn. */
    bool may_send = !is_write_pending(connection), has_moved = false;
    LIST_EACH(item, &connection->channels)
        has_moved |= (*item)->opening ? await_forwarding(connection, *item) : channel_move(*item, may_send);
    return has_moved || connection->traffic.in_bytes != before || (!may_send && !is_write_pending(connection));
}

static void reap(struct connection *connection)
{
    for (struct signalfd_siginfo info; read(connection->children, &info, sizeof info) > 0;) {
    }
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        LIST_EACH(item, &connection->channels) {
            if ((*item)->pid != pid)
                continue;
            (*item)->pid = 0;
            (*item)->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        }
    }
}

/* After a stop a session ends by itself. A forwarding would last as long as its client stays silent, or reads nothing. */
static bool is_over(struct connection *connection)
{
    if (deadline_has_passed(connection->grace_ms))
        connection->grace_ms = 0;
    LIST_EACH(item, &connection->channels)
        if ((*item)->is_session || connection->grace_ms != 0)
            return false;
    return connection->has_stopped;
}

/* For poll(). */
static int find_timeout(const struct connection *connection)
{
    int64_t first = connection->grace_ms ?: INT64_MAX;
    LIST_EACH(item, &connection->channels)
        if ((*item)->hang_up_ms != 0)
            first = MIN(first, (*item)->hang_up_ms);
    return first == INT64_MAX ? -1 : (int)MAX(first - monotonic_ms(), 0);
}

static int await_events(struct connection *connection, bool is_busy, struct error *err)
{
    enum {
        CLIENT,
        CHILDREN,
        SUPERVISOR,
        CHANNELS
    };
    static struct pollfd watch[CHANNELS + MAX_CHANNELS * CHANNEL_WATCHES];
    watch[CLIENT] = (struct pollfd){ .fd = ssh_get_fd(connection->session),
                                     .events = is_write_pending(connection) ? POLLIN | POLLOUT : POLLIN };
    watch[CHILDREN] = (struct pollfd){ .fd = connection->children, .events = POLLIN };
    watch[SUPERVISOR] =
        (struct pollfd){ .fd = connection->has_stopped ? -1 : connection->login.control, .events = POLLRDHUP };
    LIST_EACH(item, &connection->channels)
        channel_watch(*item, &watch[CHANNELS + item_index * CHANNEL_WATCHES]);
    int timeout = is_busy ? 0 : find_timeout(connection);
    if (TEMP_FAILURE_RETRY(poll(watch, CHANNELS + connection->channels.len * CHANNEL_WATCHES, timeout)) < 0)
        return error_errno(err, "cannot wait for the client");
    if (watch[CHILDREN].revents)
        reap(connection);
    if (watch[SUPERVISOR].revents) {
        connection->has_stopped = true;
        connection->grace_ms = monotonic_ms() + STOP_GRACE_MS;
    }
    return 0;
}

static int watch_children(struct error *err)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    int fd = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? error_errno(err, "cannot watch for signals") : fd;
}

int connection_serve(ssh_session session, const char *host, struct error *err)
{
    CLEANUP(connection_free)
    struct connection connection = { .session = session, .host = host, .login.control = -1, .children = -1 };
    connection.children = watch_children(err);
    if (connection.children < 0)
        return connection.children;
    ssh_set_counters(session, &connection.traffic, NULL);
    for (;;) {
        int r = take_requests(&connection, err);
        if (r < 0)
            return r;
        if (!ssh_is_connected(session) || (ssh_get_status(session) & (SSH_CLOSED | SSH_CLOSED_ERROR)))
            return 0;
        remove_finished(&connection);
        if (is_over(&connection))
            return stopped_error(&connection, err);
        r = await_events(&connection, move_channels(&connection), err);
        if (r < 0)
            return r;
    }
}
