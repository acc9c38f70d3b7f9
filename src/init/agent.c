#include "init/agent.h"

#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/message.h"
#include "wire/init.h"

enum {
    LENGTH_BYTES = 4,
    STREAM = AGENT_MAX_CLIENTS, /* places in the poll list, after the clients */
    LISTENER,
    WATCH_COUNT,
};

static int listen_at(const char *path, struct error *err)
{
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    /* The grant is the sandbox's, whichever of its users a hook or command runs as. */
    umask(0111);
    unlink(path);
    AUTO_CLOSE int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (sock < 0 || bind(sock, (struct sockaddr *)&address, sizeof address) < 0 || listen(sock, SOMAXCONN) < 0)
        return error_errno(err, "cannot make the SSH agent's socket %s", path);
    return take_fd(&sock);
}

/* The size of the message that is coming in, as far as it is known, with its length. */
static size_t expected_size(const struct buf *input)
{
    struct slice bytes = buf_slice(input);
    uint32_t len = 0;
    slice_take_uint(&bytes, LENGTH_BYTES, &len);
    return LENGTH_BYTES + (size_t)len;
}

/* Reads on, and has the host answer a whole message. False when the client is done with. */
static bool serve_client(int stream, int client, char slot, struct buf *input)
{
    size_t missing = expected_size(input) - input->len;
    ssize_t n = recv(client, buf_reserve(input, missing), missing, 0);
    if (n <= 0)
        return n < 0 && errno == EAGAIN;
    buf_commit(input, (size_t)n);
    if (input->len < expected_size(input))
        return expected_size(input) <= LENGTH_BYTES + AGENT_MESSAGE_LIMIT;

    AUTO_BUF struct buf answer = { 0 }, framed = { 0 };
    buf_consume(input, LENGTH_BYTES - 1);
    input->data[0] = slot;
    if (frame_send(stream, FRAME_AGENT_MESSAGE, buf_slice(input)) < 0 ||
        frame_receive(stream, &answer) != FRAME_AGENT_MESSAGE)
        return false;
    buf_consume(input, input->len);
    uint32_t len = htonl((uint32_t)answer.len);
    buf_add(&framed, &len, sizeof len);
    buf_add(&framed, buf_str(&answer), answer.len);
    /* The socket holds a whole answer. A client that leaves answers unread is dropped, not waited for. */
    return send_with_fds(client, framed.data, framed.len, NULL) >= 0;
}

void agent_serve(int stream, const json_t *request)
{
    AUTO_ERROR struct error err = { 0 };
    const char *path = json_get_text(request, "path");
    AUTO_CLOSE int listener = listen_at(path, &err);
    struct stat ours = { 0 }, now;
    lstat(path, &ours);
    if (message_send_result(stream, listener, &err) < 0 || listener < 0)
        return;

    static struct buf input[AGENT_MAX_CLIENTS];
    struct pollfd watch[WATCH_COUNT];
    TABLE_EACH(entry, watch)
        *entry = (struct pollfd){ .fd = -1, .events = POLLIN };
    watch[STREAM].fd = stream;
    watch[LISTENER].fd = listener;
    while (poll(watch, WATCH_COUNT, -1) > 0 && !watch[STREAM].revents) {
        int vacant = -1;
        for (int i = 0; i < AGENT_MAX_CLIENTS; i++) {
            char slot = (char)i;
            if (watch[i].revents && !serve_client(stream, watch[i].fd, slot, &input[i])) {
                close_fd(&watch[i].fd);
                buf_consume(&input[i], input[i].len);
                frame_send(stream, FRAME_AGENT_CLOSED, (struct slice){ &slot, 1 });
            }
            vacant = watch[i].fd < 0 ? i : vacant;
        }
        if (vacant >= 0 && watch[LISTENER].revents)
            watch[vacant].fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        /* Past the limit, a client waits for its turn. */
        watch[LISTENER].events = vacant >= 0 ? POLLIN : 0;
    }
    /* A grant that has changed is served on a new socket at the same path, before this one ends. */
    if (lstat(path, &now) == 0 && now.st_ino == ours.st_ino)
        unlink(path);
}
