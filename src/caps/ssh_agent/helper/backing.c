#include "caps/ssh_agent/helper/backing.h"

#include <sys/socket.h>

#include "caps/ssh_agent/helper/framing.h"
#include "wire/service_helper.h"

enum {
    PATIENCE_S = 120, /* for a person to touch a token */
};

int backing_connect(int line)
{
    int agent = service_connect(line, 0);
    if (agent < 0)
        return agent;
    struct timeval patience = { .tv_sec = PATIENCE_S };
    setsockopt(agent, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(agent, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    return agent;
}

int backing_ask(int agent, struct slice message, struct buf *answer)
{
    int r = ssh_message_write(agent, message);
    if (r < 0)
        return r;
    size_t before = answer->len;
    r = ssh_message_read(agent, answer);
    if (r < 0)
        return r;
    return answer->len > before ? 0 : -EMSGSIZE;
}
