#include "caps/ssh_agent/backing.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/fs.h"
#include "base/message.h"
#include "wire/init.h"

int backing_connect(const char *path, int patience_s)
{
    /* By way of a descriptor, because the path may not fit in an address. */
    AUTO_CLOSE int place = open(path, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int sock = place < 0 ? -1 : socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (sock < 0)
        return negative_errno();
    struct timeval patience = { .tv_sec = patience_s };
    setsockopt(sock, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(sock, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "%s", FD_PATH(place));
    return connect(sock, (struct sockaddr *)&address, sizeof address) < 0 ? negative_errno() : take_fd(&sock);
}

int backing_ask(int agent, struct slice message, struct buf *answer)
{
    uint32_t len = htonl((uint32_t)message.len);
    AUTO_BUF struct buf framed = { 0 };
    buf_add(&framed, &len, sizeof len);
    buf_add(&framed, message.data, message.len);
    int r = send_with_fds(agent, framed.data, framed.len, NULL);
    if (r >= 0)
        r = read_exact(agent, &len, sizeof len);
    len = ntohl(len);
    if (r >= 0 && (len == 0 || len > AGENT_MESSAGE_LIMIT))
        r = -EMSGSIZE;
    if (r >= 0)
        r = read_exact(agent, buf_reserve(answer, len), len);
    if (r >= 0)
        buf_commit(answer, len);
    return r;
}
