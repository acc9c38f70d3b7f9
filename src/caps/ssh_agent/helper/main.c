/*
 * The host's side of a sandbox's SSH agent, for one phase. The supervisor sends the grant (caps/ssh_agent/helper/filter.h) with two
 * descriptors: an "agent" stream to init, and the sandbox's folder.
 */
#include <signal.h>
#include <sys/prctl.h>

#include "base/env.h"
#include "base/message.h"
#include "base/process.h"
#include "caps/ssh_agent/helper/filter.h"
#include "wire/init.h"

/* Init says which connection a message is from. By lying it gains nothing over using one connection. */
static void serve(const json_t *grant, int stream, int dir)
{
    static struct ssh_client clients[AGENT_MAX_CLIENTS];
    TABLE_EACH(client, clients)
        client->agent = -1;
    AUTO_BUF struct buf frame = { 0 };
    for (;;) {
        int type = frame_receive(stream, &frame);
        struct slice message = buf_slice(&frame);
        uint32_t slot;
        if ((type != FRAME_AGENT_MESSAGE && type != FRAME_AGENT_CLOSED) || !slice_take_uint(&message, 1, &slot) ||
            slot >= AGENT_MAX_CLIENTS)
            return;
        if (type == FRAME_AGENT_CLOSED) {
            ssh_client_reset(&clients[slot]);
            continue;
        }
        AUTO_BUF struct buf answer = { 0 };
        filter_answer(grant, dir, &clients[slot], message, &answer);
        if (frame_send(stream, FRAME_AGENT_MESSAGE, buf_slice(&answer)) < 0)
            return;
    }
}

int main(void)
{
    env_use(environ);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    signal(SIGPIPE, SIG_IGN);
    AUTO_JSON json_t *grant = NULL;
    AUTO_FDS struct message_fds fds = { 0 };
    if (message_receive(HELPER_CHANNEL_FD, &grant, &fds) < 0 || fds.count != 2) {
        notice("kitbox-ssh-agent is started by kitbox, not by hand");
        return 1;
    }
    messages_go_to_log();
    close(HELPER_CHANNEL_FD);
    serve(grant, fds.fd[0], fds.fd[1]);
    return 0;
}
