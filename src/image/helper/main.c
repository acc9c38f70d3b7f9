/* kitbox-image: the part of kitbox that talks to registries and reads archives. See image/protocol.h. */
#include <signal.h>
#include <sys/prctl.h>

#include "base/env.h"
#include "base/message.h"
#include "base/process.h"
#include "base/secrecy.h"
#include "image/helper/operations.h"
#include "image/protocol.h"

static const struct {
    const char *name;
    int (*run)(const json_t *request, json_t *reply, struct error *err);
} operations[] = {
    { "apply", operation_apply }, { "capture", operation_capture }, { "export", operation_export },
    { "load", operation_load },   { "resolve", operation_resolve }, { "unpack", operation_unpack },
    { "stage", operation_stage }, { "push", operation_push },       { "split", operation_split },
    { "pack", operation_pack },
};

int main(void)
{
    env_use(environ);
    secrecy_begin();
    signal(SIGPIPE, SIG_IGN);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    AUTO_JSON json_t *request = NULL;
    AUTO_FDS struct message_fds stream = { 0 };
    if (message_receive(HELPER_CHANNEL_FD, &request, &stream) < 0 ||
        (stream.count > 0 && dup2(stream.fd[0], STDIN_FILENO) < 0)) {
        notice(IMAGE_HELPER " is started by kitbox, and is of no use alone");
        return EXIT_FAILURE;
    }

    AUTO_ERROR struct error err = { 0 };
    AUTO_JSON json_t *reply = json_object();
    int r = error_set(&err, -ENOTSUP, IMAGE_HELPER " is from another version of kitbox");
    TABLE_EACH(operation, operations)
        if (streq(operation->name, json_get_str(request, "op")))
            r = operation->run(request, reply, &err);
    r = r < 0 ? message_send_result(HELPER_CHANNEL_FD, r, &err) : message_send(HELPER_CHANNEL_FD, reply, NULL);
    _exit(r < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
