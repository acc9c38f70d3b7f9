#include "caps/ssh_agent/helper/framing.h"

#include <arpa/inet.h>

#include "base/fs.h"

int ssh_message_read(int sock, struct buf *message)
{
    uint32_t len = 0;
    int r = read_exact(sock, &len, sizeof len);
    if (r < 0)
        return r;
    len = ntohl(len);
    if (len > SSH_MESSAGE_LIMIT)
        return -EMSGSIZE;
    r = read_exact(sock, buf_reserve(message, len), len);
    if (r < 0)
        return r;
    buf_commit(message, len);
    return 0;
}

int ssh_message_write(int sock, struct slice message)
{
    uint32_t len = htonl((uint32_t)message.len);
    AUTO_BUF struct buf framed = { 0 };
    buf_add(&framed, &len, sizeof len);
    buf_add(&framed, message.data, message.len);
    return write_all(sock, framed.data, framed.len);
}
