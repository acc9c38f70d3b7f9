#include "image/helper/unpacker.h"

#include <signal.h>

#include "base/dirs.h"
#include "base/fs.h"
#include "base/message.h"
#include "base/process.h"
#include "image/protocol.h"

/* A fresh program with an empty environment, so that no registry login is in its memory. */
int unpacker_start(struct unpacker *unpacker, const json_t *request, int input, int files, int inventory,
                   struct error *err)
{
    AUTO_CLOSE int their_channel = -1;
    int r = make_socket_pair(&unpacker->channel, &their_channel, err);
    if (r < 0)
        return r;

    AUTO_FREE char *program = dir_program(IMAGE_HELPER);
    const int fds[] = {
        [APPLY_BLOB_FD] = input,  [STDOUT_FILENO] = -1,
        [STDERR_FILENO] = -1,     [HELPER_CHANNEL_FD] = their_channel,
        [APPLY_FILES_FD] = files, [APPLY_INVENTORY_FD] = inventory,
    };
    struct spawn spawn = { .argv = (const char *[]){ program, NULL },
                           .env = (const char *[]){ NULL },
                           .fds = fds,
                           .fd_count = ARRAY_LEN(fds) };
    r = spawn_process(&spawn, &unpacker->pid, err);
    if (r < 0)
        return r;
    r = message_send(unpacker->channel, request, NULL);
    return r < 0 ? error_code(err, r, "cannot reach " UNPACKER_NAME) : 0;
}

void unpacker_stop(struct unpacker *unpacker)
{
    close_fd(&unpacker->channel);
    if (unpacker->pid > 0) {
        kill(unpacker->pid, SIGKILL);
        spawn_wait(unpacker->pid);
    }
    unpacker->pid = 0;
}
