#include "init/listeners.h"

#include <sys/socket.h>

#include "base/list.h"
#include "base/message.h"

struct listener {
    json_int_t number;
    pid_t maker;
    int fd;
};

static LIST_TYPE(struct listener) listeners;
static int inbox = -1, outbox = -1;

int listeners_begin(void)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) < 0)
        return negative_errno();
    inbox = pair[0];
    outbox = pair[1];
    return 0;
}

void listeners_collect(void)
{
    struct listener left;
    AUTO_FDS struct message_fds fds = { 0 };
    while (receive_with_fds(inbox, &left, sizeof left, &fds) == sizeof left) {
        left.fd = fds.count == 1 ? take_fd(&fds.fd[0]) : -1;
        LIST_ADD(&listeners, left);
    }
}

void listeners_forget(pid_t maker)
{
    listeners_collect();
    LIST_EACH(listener, &listeners) {
        if (listener->maker != maker)
            continue;
        close_fd(&listener->fd);
        LIST_REMOVE(&listeners, listener_index);
        return;
    }
}

int listeners_leave(json_int_t number, int listener)
{
    struct listener left = { number, getpid(), -1 };
    return send_with_fds(outbox, &left, sizeof left, &(struct message_fds){ { listener }, 1 });
}

int listeners_take(json_int_t number)
{
    LIST_EACH(listener, &listeners)
        if (listener->number == number)
            return take_fd(&listener->fd);
    return -1;
}

void listeners_drop(void)
{
    LIST_EACH(listener, &listeners)
        close_fd(&listener->fd);
    close_fd(&inbox);
    close_fd(&outbox);
}
