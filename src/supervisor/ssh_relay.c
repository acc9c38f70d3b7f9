#include "supervisor/ssh_relay.h"

#include <signal.h>

#include "base/message.h"
#include "base/process.h"

static pid_t relay;

int ssh_relay_start(const json_t *grant, int stream, int dir, struct error *err)
{
    ssh_relay_stop();
    AUTO_CLOSE int channel = spawn_helper("kitbox-ssh-agent", STDERR_FILENO, true, &relay, err);
    if (channel < 0)
        return channel;
    int r = message_send(channel, grant, &(struct message_fds){ { stream, dir }, 2 });
    return r < 0 ? error_code(err, r, "cannot start kitbox-ssh-agent") : 0;
}

void ssh_relay_stop(void)
{
    if (relay <= 0)
        return;
    /* Its group, so that an open question to the user goes too. */
    kill(-relay, SIGKILL);
    spawn_wait(relay);
    relay = 0;
}
