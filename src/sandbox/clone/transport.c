/*
 * The host's git gets one end of a socket pair and the address "fd::3", which makes it speak its usual protocol on that
 * descriptor (git-remote-fd(1)). We start `git upload-pack` in the sandbox, and copy bytes between its stream and our end.
 * The host's git thus never looks at the repository's files, and no descriptor of the host enters the sandbox.
 */
#include "sandbox/clone/transport.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>

#include "sandbox/clone/command.h"
#include "sandbox/clone/git.h"
#include "wire/init.h"

/* The host's git. */
struct client {
    pid_t pid;
    int socket;
    int errors; /* its standard error. When that ends, so has git */
    bool has_spoken, has_sent_all;
};

static void client_free(struct client *client)
{
    close_fd(&client->socket);
    close_fd(&client->errors);
}

static int start_server(const struct sandbox *sandbox, const char *git_dir, struct clone_command *server,
                        struct error *err)
{
    /* The work tree that the repository names may be gone, and git would then refuse to start. */
    const char *const *words = ARGV("git", "--work-tree=/", "-c", "safe.directory=*", "-c",
                                    "uploadpack.allowAnySHA1InWant=true", "upload-pack", "--strict", git_dir);
    AUTO_STRV struct strv argv = { 0 };
    for (; *words; words++)
        strv_add(&argv, *words);
    return clone_command_start(sandbox, &(struct clone_request){ .argv = &argv, .has_input = true }, server, err);
}

static int start_client(const struct clone_target *target, struct slice refspecs, struct client *client,
                        struct error *err)
{
    AUTO_CLOSE int input = make_input_file(refspecs);
    if (input < 0)
        return error_code(err, input, "cannot prepare to run git");
    AUTO_CLOSE int its_socket = -1, its_errors = -1;
    int r = make_socket_pair(&client->socket, &its_socket, err);
    if (r < 0)
        return r;
    r = make_pipe(&client->errors, &its_errors, err);
    if (r < 0)
        return r;

    /* A user may have limited git to a few protocols, as a guard against addresses that others write. This one is ours. */
    const char *const *argv =
        ARGV("env", "-uGIT_ALLOW_PROTOCOL",
             GIT_WORDS(target->path, "-c", "protocol.fd.allow=always", "-c", "fetch.fsckObjects=true", "fetch",
                       "--quiet", "--no-tags", "--no-prune", "--no-recurse-submodules", "--stdin",
                       target->is_spare ? "--update-shallow" : "--no-tags", "fd::3"));
    const int fds[] = { input, -1, its_errors, its_socket };
    return spawn_process(&(struct spawn){ .argv = argv, .fds = fds, .fd_count = ARRAY_LEN(fds) }, &client->pid, err);
}

static void pass_to_server(struct client *client, struct clone_command *server)
{
    char chunk[FRAME_CHUNK];
    ssize_t n = recv(client->socket, chunk, sizeof chunk, MSG_DONTWAIT);
    if (n < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    client->has_sent_all = n <= 0;
    client->has_spoken |= n > 0;
    /* A git that has all the objects never speaks. The server would report the end of its input as a fatal error. */
    if (client->has_spoken && !server->has_ended)
        clone_command_send(server, (struct slice){ chunk, (size_t)MAX(n, 0) });
}

static void pass_to_client(const struct client *client, struct buf *output)
{
    ssize_t n = send(client->socket, output->data, output->len, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (n < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    /* If git no longer reads, the bytes are of no use, and its status will tell what went wrong. */
    buf_consume(output, n < 0 ? output->len : (size_t)n);
}

static int read_errors(struct client *client, struct buf *errors, struct error *err)
{
    ssize_t n = TEMP_FAILURE_RETRY(read(client->errors, buf_reserve(errors, FRAME_CHUNK), FRAME_CHUNK));
    if (n <= 0) {
        close_fd(&client->errors);
        return 0;
    }
    buf_commit(errors, (size_t)n);
    if (errors->len > CLONE_OUTPUT_LIMIT)
        return error_set(err, -EFBIG, "git passed its output limit of %d bytes", CLONE_OUTPUT_LIMIT);
    return 0;
}

/*
 * Each side is read only when the other has taken what came before, so a pack of any size needs little memory. What the
 * two say on standard error is gathered in the server's buffer.
 */
static int relay(struct client *client, struct clone_command *server, struct error *err)
{
    while (client->errors >= 0) {
        bool has_output = server->output.len > 0;
        if (server->has_ended && !has_output)
            shutdown(client->socket, SHUT_WR);
        bool reads_client = !client->has_sent_all && (server->wants_input || server->has_ended);
        bool reads_server = !server->has_ended && !has_output;
        struct pollfd watch[] = {
            { .fd = reads_client ? client->socket : -1, .events = POLLIN },
            { .fd = has_output ? client->socket : -1, .events = POLLOUT },
            { .fd = reads_server ? server->stream : -1, .events = POLLIN },
            { .fd = client->errors, .events = POLLIN },
        };
        if (TEMP_FAILURE_RETRY(poll(watch, ARRAY_LEN(watch), -1)) < 0)
            return error_errno(err, "cannot wait for git");
        if (watch[0].revents)
            pass_to_server(client, server);
        if (watch[1].revents)
            pass_to_client(client, &server->output);
        int r = 0;
        if (watch[2].revents)
            r = clone_command_receive(server, 0, err);
        else if (watch[3].revents)
            r = read_errors(client, &server->errors, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int clone_transport_fetch(const struct sandbox *sandbox, const char *git_dir, const struct clone_target *target,
                          struct slice refspecs, struct error *err)
{
    AUTO_CLONE_COMMAND struct clone_command server = CLONE_COMMAND_INIT;
    int r = start_server(sandbox, git_dir, &server, err);
    if (r < 0)
        return r;
    CLEANUP(client_free) struct client client = { .socket = -1, .errors = -1 };
    r = start_client(target, refspecs, &client, err);
    if (r < 0)
        return r;

    r = relay(&client, &server, err);
    /* Not SIGKILL, since git would leave its lock files in the user's repository. */
    if (r < 0)
        kill(client.pid, SIGTERM);
    client_free(&client);
    int status = spawn_wait(client.pid);
    if (r < 0) {
        clone_show_errors(&server.errors);
        return r;
    }
    if (status < 0)
        return error_code(err, status, "cannot follow git");
    return clone_conclude(status, &server.errors, err);
}
