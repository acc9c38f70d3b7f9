#include "job/screen_link.h"

#include <signal.h>
#include <sys/socket.h>

#include "base/fs.h"
#include "base/process.h"

enum {
    FEED_DELAY_MS = 20,
    FEED_BYTES = 64 << 10,
    PATIENCE_S = 10,
    REPLY_LIMIT = 64 << 20,
    ANSWERS_LIMIT = 4096,
};

void screen_link_open(struct screen_link *link, uint32_t size)
{
    link->size = size;
    link->socket = -1;
    AUTO_ERROR struct error err = { 0 };
    AUTO_CLOSE int ours = -1, theirs = -1;
    link->pid = make_socket_pair(&ours, &theirs, &err) < 0 ? -1 : fork();
    if (link->pid == 0)
        screen_serve(theirs, size);
    if (link->pid < 0)
        return;
    struct timeval patience = { .tv_sec = PATIENCE_S };
    setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    link->socket = take_fd(&ours);
}

void screen_link_close(struct screen_link *link)
{
    close_fd(&link->socket);
    if (link->pid > 0) {
        kill(link->pid, SIGKILL);
        spawn_wait(link->pid);
    }
    link->pid = 0;
}

static bool exchange(int socket, struct screen_request request, struct slice bytes, struct buf *out)
{
    request.len = (uint32_t)bytes.len;
    AUTO_BUF struct buf whole = { 0 };
    buf_add(&whole, &request, sizeof request);
    buf_add(&whole, bytes.data, bytes.len);
    uint32_t len;
    if (write_all(socket, whole.data, whole.len) < 0 || read_exact(socket, &len, sizeof len) < 0 || len > REPLY_LIMIT ||
        read_exact(socket, buf_reserve(out, len), len) < 0)
        return false;
    buf_commit(out, len);
    return true;
}

static bool call(struct screen_link *link, struct screen_request request, struct slice bytes, struct buf *out)
{
    if (exchange(link->socket, request, bytes, out))
        return true;
    screen_link_close(link);
    screen_link_open(link, link->size);
    link->was_replaced = true;
    return false;
}

void screen_link_feed(struct screen_link *link)
{
    link->feed_at_ms = 0;
    if (link->unfed.len == 0)
        return;
    AUTO_BUF struct buf answers = { 0 };
    call(link, (struct screen_request){ SCREEN_FEED }, buf_slice(&link->unfed), &answers);
    buf_consume(&link->unfed, link->unfed.len);
    if (link->is_answering && link->answers.len + answers.len <= ANSWERS_LIMIT)
        buf_add(&link->answers, buf_str(&answers), answers.len);
}

void screen_link_add(struct screen_link *link, struct slice output)
{
    buf_add(&link->unfed, output.data, output.len);
    if (link->unfed.len >= FEED_BYTES)
        screen_link_feed(link);
    else if (link->feed_at_ms == 0)
        link->feed_at_ms = monotonic_ms() + FEED_DELAY_MS;
}

void screen_link_ask(struct screen_link *link, enum screen_op op, uint32_t view, uint32_t size, struct buf *out)
{
    screen_link_feed(link);
    if (op == SCREEN_RESIZE)
        link->size = size;
    AUTO_BUF struct buf ignored = { 0 };
    struct screen_request request = { op, view, size };
    /* A viewer must not be left without a paint, even if that is of an empty screen. */
    if (!call(link, request, slice_of(""), out ?: &ignored))
        call(link, request, slice_of(""), out ?: &ignored);
}
