/* kitbox-registry: serves kit-registry@1 to one sandbox, and ends with it. Each connection gets a confined process. */
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/env.h"
#include "base/fs.h"
#include "base/process.h"
#include "caps/kit_registry/helper/api.h"
#include "caps/kit_registry/kit_registry.h"
#include "control/control.h"
#include "image/helper/confine.h"

enum {
    CONNECTION_LIMIT = 32, /* further ones wait */
    PATIENCE_S = 120,
};

/* Returns a stream on which init has been asked. */
static int ask_init(int control, const char *op, struct error *err)
{
    int stream = control_open_stream(control, err);
    AUTO_JSON json_t *request = json_pack("{s:s, s:i}", "op", op, "port", KIT_REGISTRY_PORT);
    if (stream >= 0)
        message_send(stream, request, NULL);
    return stream;
}

static void limit_waits(int stream)
{
    struct timeval patience = { .tv_sec = PATIENCE_S };
    setsockopt(stream, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(stream, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
}

/* The control connection must not survive here: it could start any command in the sandbox, or publish a port. */
static int serve_confined(int stream, int folder)
{
    AUTO_ERROR struct error err = { 0 };
    limit_waits(stream);
    if (dup2(stream, STDIN_FILENO) < 0 || dup2(folder, STDOUT_FILENO) < 0 || close_range(3, ~0U, 0) < 0)
        return EXIT_FAILURE;
    struct idmap own = { .kind = IDMAP_SINGLE, .uid.own = geteuid(), .gid.own = getegid() };
    if (confine_to_layer(STDOUT_FILENO, &own, MAY_WRITE, &err) < 0) {
        error_print(&err);
        return EXIT_FAILURE;
    }
    client_serve(STDIN_FILENO, api_answer);
    return EXIT_SUCCESS;
}

static void serve(int control, int folder)
{
    for (int running = 0;;) {
        while (running > 0 && waitpid(-1, NULL, running < CONNECTION_LIMIT ? WNOHANG : 0) > 0)
            running--;
        AUTO_ERROR struct error err = { 0 };
        AUTO_CLOSE int stream = ask_init(control, "accept", &err);
        if (stream < 0 || read_exact(stream, &(char){ 0 }, 1) < 0)
            return;
        pid_t pid = fork();
        if (pid == 0)
            _exit(serve_confined(stream, folder));
        running += pid > 0;
    }
}

int main(void)
{
    env_use(environ);
    signal(SIGPIPE, SIG_IGN);
    AUTO_JSON json_t *request = NULL;
    AUTO_FDS struct message_fds fds = { 0 };
    if (message_receive(HELPER_CHANNEL_FD, &request, &fds) < 0 || fds.count != 2 || fchdir(fds.fd[1]) < 0) {
        notice("kitbox-registry is started by kitbox, and is of no use alone");
        return EXIT_FAILURE;
    }
    messages_go_to_log();
    int control = fds.fd[0], folder = fds.fd[1];
    remove_tree_at(folder, API_UPLOADS);

    AUTO_ERROR struct error err = { 0 };
    AUTO_CLOSE int port = ask_init(control, "listen", &err);
    limit_waits(port);
    int r = port < 0 ? port : message_receive_reply(port, "the sandbox's init", NULL, NULL, &err);
    message_send_result(HELPER_CHANNEL_FD, r, &err);
    close(HELPER_CHANNEL_FD);
    if (r >= 0)
        serve(control, folder);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
