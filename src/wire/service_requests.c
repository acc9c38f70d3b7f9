/* A helper's requests on a client's line. */
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/buf.h"
#include "base/message.h"
#include "wire/service.h"
#include "wire/service_helper.h"

enum {
    CONNECT_PATIENCE_MS = 120000,
    BUSY_RETRY_MS = 10,
};

/* `fds` may be null. */
static int ask(int line, enum service_request_kind kind, size_t index, const char *text, struct message_fds *fds)
{
    if (index > UINT8_MAX)
        return SERVICE_UNDECLARED;
    if (strlen(text) > SERVICE_TEXT_LIMIT)
        return -EMSGSIZE;
    AUTO_BUF struct buf packet = { 0 };
    buf_add_char(&packet, (char)kind);
    buf_add_char(&packet, (char)index);
    buf_add_str(&packet, text);
    if (send(line, packet.data, packet.len, MSG_NOSIGNAL) < 0)
        return negative_errno();

    int32_t result = 0;
    ssize_t n = receive_with_fds(line, &result, sizeof result, fds);
    if (n < 0)
        return (int)n;
    return n == sizeof result ? result : -EBADMSG;
}

static int ask_for_descriptor(int line, enum service_request_kind kind, size_t index)
{
    AUTO_FDS struct message_fds fds = { 0 };
    int r = ask(line, kind, index, "", &fds);
    if (r < 0)
        return r;
    return fds.count == 1 ? take_fd(&fds.fd[0]) : -EMFILE;
}

/* The supervisor does not wait for a target. A Unix socket whose queue is full must therefore be tried again. */
static int ask_for_socket(int line, size_t target)
{
    for (int waited_ms = 0; waited_ms < CONNECT_PATIENCE_MS; waited_ms += BUSY_RETRY_MS) {
        int sock = ask_for_descriptor(line, SERVICE_CONNECT, target);
        if (sock != -EAGAIN)
            return sock;
        poll(NULL, 0, BUSY_RETRY_MS);
    }
    return -ETIMEDOUT;
}

int service_connect(int line, size_t target)
{
    AUTO_CLOSE int sock = ask_for_socket(line, target);
    if (sock < 0)
        return sock;
    if (poll(&(struct pollfd){ .fd = sock, .events = POLLOUT }, 1, CONNECT_PATIENCE_MS) <= 0)
        return -ETIMEDOUT;
    int failure = 0;
    if (getsockopt(sock, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof failure }) < 0)
        return negative_errno();
    /* A server may answer and hang up at once. It was reached, and its answer can still be read. */
    if (failure != 0 && failure != ECONNRESET && failure != EPIPE)
        return -failure;
    if (fcntl(sock, F_SETFL, 0) < 0)
        return negative_errno();
    return take_fd(&sock);
}

int service_open(int line, size_t file)
{
    return ask_for_descriptor(line, SERVICE_OPEN, file);
}

int service_record(int line, const char *text)
{
    return ask(line, SERVICE_RECORD, 0, text, NULL);
}

int service_confirm(int line, const char *details)
{
    return ask(line, SERVICE_CONFIRM, 0, details, NULL);
}
