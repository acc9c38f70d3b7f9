#include "supervisor/proxy_link.h"

#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/process.h"
#include "wire/proxy.h"

enum {
    ANSWER_TIMEOUT_SECONDS = 5,
    FINISH_TIMEOUT_MS = 1000,
    READ_BYTES = 64 << 10, /* in one turn of the loop, so that a flood of events starves nothing */
};

struct link {
    uv_poll_t poll;
    struct link_handlers handlers;
    pid_t pid;
    int channel;
    int events;
    struct buf unread; /* the start of an event's line */
    bool ended;        /* no more events will come, or none can be trusted */
};

static void deliver_lines(struct link *link)
{
    struct slice rest = buf_slice(&link->unread), line;
    while (!link->ended && memchr(rest.data, '\n', rest.len) && slice_take_field(&rest, '\n', &line)) {
        AUTO_JSON json_t *event = json_loadb(line.data, line.len, JSON_REJECT_DUPLICATES, NULL);
        if (json_is_object(event))
            link->handlers.event(link->handlers.context, event);
        else
            link->ended = true;
    }
    if (rest.len >= PROXY_MAX_EVENT_BYTES)
        link->ended = true;
    buf_consume(&link->unread, link->unread.len - rest.len);
}

/* The number of bytes that there were to read. */
static size_t read_events(struct link *link)
{
    if (link->ended)
        return 0;
    char chunk[READ_BYTES];
    ssize_t n = recv(link->events, chunk, sizeof chunk, MSG_DONTWAIT);
    if (n <= 0) {
        link->ended = n == 0 || (errno != EAGAIN && errno != EINTR);
        return 0;
    }
    buf_add(&link->unread, chunk, (size_t)n);
    explicit_bzero(chunk, (size_t)n);
    deliver_lines(link);
    return (size_t)n;
}

/* Reads what is there now, and not what a busy proxy adds meanwhile. */
static void read_waiting_events(struct link *link)
{
    int waiting = 0;
    if (ioctl(link->events, FIONREAD, &waiting) < 0)
        return;
    for (size_t n; waiting > 0 && (n = read_events(link)) > 0;)
        waiting -= (int)n;
    /* The loop must come to hear of it, even if the socket has nothing more to say. */
    if (link->ended)
        shutdown(link->events, SHUT_RDWR);
}

static void on_readable(uv_poll_t *poll, int status, UNUSED int events)
{
    struct link *link = poll->data;
    read_events(link);
    if (link->ended || status < 0)
        link->handlers.lost(link->handlers.context);
}

static int watch_events(struct link *link, struct error *err)
{
    struct timeval timeout = { .tv_sec = ANSWER_TIMEOUT_SECONDS };
    if (setsockopt(link->channel, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) < 0 ||
        setsockopt(link->channel, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) < 0)
        return error_errno(err, "cannot set a timeout for the proxy");
    int r = uv_poll_start(&link->poll, UV_READABLE, on_readable);
    return r < 0 ? error_code(err, r, "cannot watch the proxy") : 0;
}

int link_open(uv_loop_t *loop, const json_t *start, int stderr_fd, struct link_handlers handlers, struct link **ret,
              struct error *err)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot make a socket for the proxy");
    AUTO_CLOSE int ours = pair[0];
    AUTO_FDS struct message_fds theirs = { { pair[1] }, 1 };

    AUTO_FREE struct link *unwatched = xcalloc(1, sizeof *unwatched);
    int r = uv_poll_init(loop, &unwatched->poll, ours);
    if (r < 0)
        return error_code(err, r, "cannot watch the proxy");

    CLEANUP(link_close) struct link *link = take_ptr(&unwatched);
    link->poll.data = link;
    link->handlers = handlers;
    link->events = take_fd(&ours);
    link->unread.secret = true;
    link->channel = spawn_helper(PROXY_PROGRAM, stderr_fd, false, &link->pid, err);
    if (link->channel < 0)
        return link->channel;
    r = watch_events(link, err);
    if (r < 0)
        return r;
    r = link_send(link, start, &theirs, err);
    if (r < 0)
        return r;
    *ret = take_ptr(&link);
    return 0;
}

int link_send(struct link *link, const json_t *request, const struct message_fds *fds, struct error *err)
{
    int r = message_send(link->channel, request, fds);
    if (r == -EMSGSIZE)
        return error_set(err, r, "the network rules are past the limit of %d MiB", MESSAGE_MAX_BYTES >> 20);
    if (r == -EAGAIN)
        return error_set(err, -ETIMEDOUT, "the proxy does not answer");
    /* A proxy that has gone may have said why, which link_receive() will find. */
    return r < 0 && r != -EPIPE ? error_code(err, r, "cannot write to the proxy") : 0;
}

int link_receive(struct link *link, json_t **ret, struct error *err)
{
    int r = message_receive_reply(link->channel, "the proxy", ret, NULL, err);
    read_waiting_events(link);
    return r;
}

void link_finish(struct link *link)
{
    close_fd(&link->channel);
    int64_t deadline = monotonic_ms() + FINISH_TIMEOUT_MS;
    for (int64_t left; !link->ended && (left = deadline - monotonic_ms()) > 0;)
        if (poll(&(struct pollfd){ .fd = link->events, .events = POLLIN }, 1, (int)left) > 0)
            read_events(link);
}

static void free_link(uv_handle_t *poll)
{
    free(poll->data);
}

void link_close(struct link **link)
{
    struct link *owned = take_ptr(link);
    if (!owned)
        return;
    if (owned->pid > 0) {
        kill(owned->pid, SIGKILL);
        spawn_wait(owned->pid);
        read_waiting_events(owned);
    }
    uv_close((uv_handle_t *)&owned->poll, free_link);
    close_fd(&owned->channel);
    close_fd(&owned->events);
    buf_free(&owned->unread);
}
