/* The first process reads only what the supervisor sends. It hands each client's stream to a child, unread. */
#include "wire/service_helper.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/env.h"
#include "base/message.h"
#include "base/process.h"
#include "linux/confine.h"

struct server {
    const struct service_helper *helper;
    const json_t *start; /* the supervisor's message */
    struct confinement_rights rights;
    pid_t pid;
    int child_signals;
    json_int_t children;
};

/* The supervisor has the environment of the user's shell, which may hold tokens. */
static void forget_environment(const char *kept)
{
    for (const char *const *entry = env_all(); *entry; entry++) {
        const char *rest = kept ? after_prefix(*entry, kept) : NULL;
        if (!rest || *rest != '=')
            explicit_bzero((char *)*entry, strlen(*entry));
    }
}

static int watch_children(struct server *server, struct error *err)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    sigprocmask(SIG_BLOCK, &wanted, NULL);
    server->child_signals = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);
    return server->child_signals < 0 ? error_errno(err, "cannot watch for the end of processes") : 0;
}

/* `folder` is negative for a service without one. */
static int begin(struct server *server, int folder, struct error *err)
{
    if (folder >= 0 && fchdir(folder) < 0)
        return error_errno(err, "cannot enter the service's folder");
    if (server->helper->prepare)
        server->helper->prepare();
    forget_environment(json_get_str(server->start, "variable"));
    int r = watch_children(server, err);
    if (r < 0)
        return r;
    server->rights = (struct confinement_rights){
        .writes_folder = folder >= 0,
        .takes_descriptors = json_get_bool(server->start, "asks"),
    };
    return confine_server(folder, server->rights, err);
}

static int serve_in_child(const struct server *server, const struct message_fds *fds)
{
    /* No signal comes for a parent that died before we asked. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != server->pid)
        return EXIT_FAILURE;
    /* On the channel, this process could take other clients. */
    close(HELPER_CHANNEL_FD);
    close(server->child_signals);
    AUTO_ERROR struct error err = { 0 };
    if (confine_child(server->rights, &err) < 0) {
        error_print(&err);
        return EXIT_FAILURE;
    }
    server->helper->serve(&(struct service_client){
        .stream = fds->fd[0],
        .line = fds->fd[1],
        .config = json_object_get(server->start, "config"),
        .target_count = (size_t)json_get_int(server->start, "targets"),
        .datagrams = json_get_bool(server->start, "datagrams"),
    });
    return EXIT_SUCCESS;
}

/* False once the supervisor has hung up. */
static bool take_client(struct server *server)
{
    AUTO_FDS struct message_fds fds = { 0 };
    if (receive_with_fds(HELPER_CHANNEL_FD, &(char){ 0 }, 1, &fds) < 0)
        return false;
    if (fds.count != 2)
        return true;
    pid_t pid = fork();
    if (pid == 0)
        _exit(serve_in_child(server, &fds));
    if (pid > 0)
        server->children++;
    return true;
}

static void reap(struct server *server)
{
    struct signalfd_siginfo info;
    while (read(server->child_signals, &info, sizeof info) > 0) {
    }
    while (waitpid(-1, NULL, WNOHANG) > 0)
        server->children--;
}

/* The supervisor keeps to the limit too, but it counts lines, and a subverted child could close its own and live on. */
static void serve(struct server *server)
{
    for (;;) {
        bool has_room = server->children < json_get_int(server->start, "clients");
        struct pollfd watch[] = { { .fd = HELPER_CHANNEL_FD, .events = has_room ? POLLIN : 0 },
                                  { .fd = server->child_signals, .events = POLLIN } };
        if (TEMP_FAILURE_RETRY(poll(watch, ARRAY_LEN(watch), -1)) < 0 || (watch[0].revents & ~POLLIN))
            return;
        if (watch[1].revents)
            reap(server);
        if (watch[0].revents && !take_client(server))
            return;
    }
}

void service_helper_main(const struct service_helper *helper)
{
    signal(SIGPIPE, SIG_IGN);
    /* After an upgrade we are started with descriptors for kitbox's other programs. */
    close_range(HELPER_CHANNEL_FD + 1, ~0U, 0);
    json_t *start = NULL;
    struct message_fds folder = { 0 };
    if (message_receive(HELPER_CHANNEL_FD, &start, &folder) < 0) {
        notice("%s is started by kitbox, not by hand", program_invocation_short_name);
        _exit(EXIT_FAILURE);
    }
    messages_go_to_log();

    struct server server = { .helper = helper, .start = start, .pid = getpid() };
    struct error err = { 0 };
    int r = begin(&server, folder.count > 0 ? folder.fd[0] : -1, &err);
    message_fds_close(&folder);
    message_send_result(HELPER_CHANNEL_FD, r, &err);
    if (r < 0)
        _exit(EXIT_FAILURE);
    serve(&server);
    _exit(EXIT_SUCCESS);
}
