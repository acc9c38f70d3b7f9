/*
 * A service's helper (wire/service.h). Its first process reads nothing from the sandbox, and its children do not have
 * the channel, so what comes on the channel is trusted.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "base/dirs.h"
#include "base/message.h"
#include "base/process.h"
#include "supervisor/service_run.h"

enum {
    CHANNEL_PATIENCE_S = 5, /* for the rest of a message that has begun */
};

static unsigned client_limit(const struct service *service)
{
    return service->endpoint.transport == SERVICE_UDP ? 1 : service->client_limit;
}

static void on_restart_due(void *run)
{
    service_process_start(run);
}

static void lose_helper(struct service_run *run, int code, const struct error *err)
{
    service_process_stop(run);
    retry_later(run, &run->helper_retry, on_restart_due);
    LIST_EACH(other, &run->services->runs)
        service_endpoint_admit(*other);
    service_failed(run, code, err);
}

static int receive_readiness(struct service_run *run, struct error *err)
{
    int channel = watch_fd(run->channel);
    fcntl(channel, F_SETFL, 0);
    int r = message_receive_reply(channel, run->service.program, NULL, NULL, err);
    fcntl(channel, F_SETFL, O_NONBLOCK);
    return r;
}

/* A helper says one thing, that it is confined. After that, the channel becomes readable only at its end. */
static void on_channel(void *context)
{
    struct service_run *run = context;
    AUTO_ERROR struct error err = { 0 };
    int r;
    if (run->serves)
        r = error_set(&err, -EPIPE, "%s has ended", run->service.program);
    else
        r = receive_readiness(run, &err);
    if (r < 0) {
        lose_helper(run, r, &err);
        return;
    }
    run->serves = true;
    service_progressed(run);
}

static json_t *start_message(const struct service *service)
{
    bool asks = service->target_count > 0 || service->files.len > 0 || service->journal || service->question;
    return json_pack("{s:O*, s:i, s:b, s:i, s:b, s:s*}", "config", service->config, "clients",
                     (int)client_limit(service), "datagrams", service->endpoint.transport == SERVICE_UDP, "targets",
                     (int)service->target_count, "asks", asks, "variable", service->variable);
}

static int launch(struct service_run *run, struct error *err)
{
    const struct service *service = &run->service;
    AUTO_FDS struct message_fds folder = { 0 };
    if (service->folder) {
        int fd = dir_open(DIR_DATA, service->folder, err);
        if (fd < 0)
            return fd;
        folder.fd[folder.count++] = fd;
    }
    AUTO_CLOSE int channel = spawn_helper(service->program, STDERR_FILENO, true, &run->pid, err);
    if (channel < 0)
        return channel;
    struct timeval patience = { .tv_sec = CHANNEL_PATIENCE_S };
    setsockopt(channel, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(channel, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    AUTO_JSON json_t *start = start_message(service);
    int r = message_send(channel, start, &folder);
    if (r < 0)
        return error_code(err, r, "cannot write to %s", service->program);
    run->channel = watch_readable(run->services->loop, take_fd(&channel), on_channel, run);
    return run->channel ? 0 : error_set(err, -EIO, "the supervisor cannot watch %s", service->program);
}

void service_process_start(struct service_run *run)
{
    retry_note_try(run, &run->helper_retry);
    AUTO_ERROR struct error err = { 0 };
    int r = launch(run, &err);
    if (r < 0)
        lose_helper(run, r, &err);
}

void service_process_stop(struct service_run *run)
{
    run->serves = false;
    watch_close(&run->helper_retry.timer);
    watch_close(&run->channel);
    if (run->pid > 0) {
        /* Seccomp keeps the children in this group. Its number is ours until we have waited for its leader. */
        kill(-run->pid, SIGKILL);
        spawn_wait(run->pid);
        run->pid = 0;
    }
    service_lines_close(run);
}

bool service_process_has_room(const struct service_run *run)
{
    return run->serves && run->lines.len < client_limit(&run->service) &&
           run->services->client_count < run->services->client_limit;
}

/* On any failure the client only finds its connection closed. */
void service_process_pass(struct service_run *run, int stream)
{
    int pair[2];
    if (fcntl(stream, F_SETFL, 0) < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return;
    AUTO_CLOSE int theirs = pair[1];
    if (service_line_open(run, pair[0]) >= 0)
        send_with_fds(watch_fd(run->channel), "", 1, &(struct message_fds){ { stream, theirs }, 2 });
}
