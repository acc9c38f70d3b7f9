#include "base/message.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int) * MESSAGE_MAX_FDS)];
};

void message_fds_close(struct message_fds *fds)
{
    for (size_t i = 0; i < fds->count; i++)
        close_fd(&fds->fd[i]);
    fds->count = 0;
}

int send_with_fds(int sock, const void *data, size_t len, const struct message_fds *fds)
{
    union control control = { 0 };
    struct iovec iov = { (void *)data, len };
    struct msghdr header = { .msg_iov = &iov, .msg_iovlen = 1 };
    if (fds && fds->count > 0) {
        size_t size = sizeof(int) * fds->count;
        control.header =
            (struct cmsghdr){ .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS, .cmsg_len = CMSG_LEN(size) };
        memcpy(control.bytes + CMSG_LEN(0), fds->fd, size);
        header.msg_control = &control;
        header.msg_controllen = CMSG_SPACE(size);
    }
    while (iov.iov_len > 0) {
        ssize_t n = TEMP_FAILURE_RETRY(sendmsg(sock, &header, MSG_NOSIGNAL));
        if (n < 0)
            return errno == ECONNRESET ? -EPIPE : negative_errno();
        iov = (struct iovec){ (char *)iov.iov_base + n, iov.iov_len - (size_t)n };
        header.msg_control = NULL;
        header.msg_controllen = 0;
    }
    return 0;
}

ssize_t receive_with_fds(int sock, void *data, size_t len, struct message_fds *fds)
{
    union control control = { 0 };
    struct iovec iov = { data, len };
    struct msghdr header = { .msg_iov = &iov, .msg_iovlen = 1 };
    if (fds) {
        header.msg_control = &control;
        header.msg_controllen = sizeof control;
    }
    ssize_t n = TEMP_FAILURE_RETRY(recvmsg(sock, &header, MSG_CMSG_CLOEXEC));
    if (n <= 0)
        return n == 0 || errno == ECONNRESET ? -EPIPE : negative_errno();

    if (fds && header.msg_controllen >= CMSG_LEN(0) && control.header.cmsg_type == SCM_RIGHTS) {
        message_fds_close(fds);
        fds->count = MIN((control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int), MESSAGE_MAX_FDS);
        memcpy(fds->fd, control.bytes + CMSG_LEN(0), sizeof(int) * fds->count);
    }
    return n;
}

static int append(const char *data, size_t len, void *out)
{
    buf_add(out, data, len);
    return 0;
}

int message_send(int sock, const json_t *message, const struct message_fds *fds)
{
    AUTO_BUF struct buf frame = { .secret = true };
    uint32_t len = 0;
    buf_add(&frame, &len, sizeof len);
    if (json_dump_callback(message, append, &frame, JSON_COMPACT) < 0)
        return -EINVAL;
    if (frame.len - sizeof len > MESSAGE_MAX_BYTES)
        return -EMSGSIZE;
    len = htonl((uint32_t)(frame.len - sizeof len));
    memcpy(frame.data, &len, sizeof len);
    return send_with_fds(sock, frame.data, frame.len, fds);
}

int message_receive(int sock, json_t **ret, struct message_fds *fds)
{
    uint32_t len = 0;
    ssize_t n = receive_with_fds(sock, &len, sizeof len, fds);
    int r = n < 0 ? (int)n : read_exact(sock, (char *)&len + n, sizeof len - (size_t)n);
    if (r < 0)
        return r;
    len = ntohl(len);
    if (len > MESSAGE_MAX_BYTES)
        return -EMSGSIZE;

    AUTO_BUF struct buf body = { .secret = true };
    r = read_exact(sock, buf_reserve(&body, len), len);
    if (r < 0)
        return r;
    AUTO_JSON json_t *message = json_load_bounded((struct slice){ body.data, len }, JSON_REJECT_DUPLICATES, NULL);
    if (!json_is_object(message))
        return -EBADMSG;
    *ret = take_ptr(&message);
    return 0;
}

int message_send_result(int sock, int r, const struct error *err)
{
    AUTO_FREE char *text = r < 0 ? text_printable_lines(err->message ?: strerror(-r)) : NULL;
    AUTO_JSON json_t *reply =
        text ? json_pack("{s:s, s:i, s:b}", "error", text, "errno", -r, "refused", err->refused) : json_object();
    return message_send(sock, reply, NULL);
}

int message_check_reply(const json_t *reply, struct error *err)
{
    const char *failure = json_get_str(reply, "error");
    if (!failure)
        return 0;
    json_int_t code = json_get_int(reply, "errno");
    error_format(err, json_get_bool(reply, "refused"), 0, "%s", failure);
    return code > 0 && code < 4096 ? -(int)code : -EIO;
}

int message_await(int sock, const char *peer, json_t **ret, struct message_fds *fds, struct error *err)
{
    int r = message_receive(sock, ret, fds);
    if (r == -EPIPE || r == -ECONNRESET)
        return error_set(err, -EPIPE, "%s ended without an answer", peer);
    if (r == -EAGAIN)
        return error_set(err, -ETIMEDOUT, "%s does not answer", peer);
    return r < 0 ? error_code(err, r, "cannot read the answer of %s", peer) : 0;
}

int message_receive_reply(int sock, const char *peer, json_t **ret, struct message_fds *fds, struct error *err)
{
    AUTO_JSON json_t *reply = NULL;
    int r = message_await(sock, peer, &reply, fds, err);
    if (r < 0)
        return r;
    r = message_check_reply(reply, err);
    if (r < 0)
        return r;
    if (ret)
        *ret = take_ptr(&reply);
    return 0;
}
