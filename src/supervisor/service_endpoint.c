/*
 * A service's endpoint, which init keeps open (wire/init.h). The sandbox's root can stop or kill init's processes, so
 * each service has at most two streams that await an answer, and we read one byte of each and nothing else.
 */
#include <sys/socket.h>

#include "base/message.h"
#include "supervisor/service_run.h"

/* Returns the watch of a new stream to init, on which `op` was asked for the endpoint. */
static int ask_init(struct service_run *run, const char *op, void (*answered)(void *run), struct watch **ret,
                    struct error *err)
{
    const struct service_address *endpoint = &run->service.endpoint;
    AUTO_JSON json_t *request =
        json_pack("{s:s, s:I, s:i, s:b, s:s*}", "op", op, "listener", run->listener, "port", endpoint->port, "udp",
                  endpoint->transport == SERVICE_UDP, "path", endpoint->path);
    struct isolate *isolate = run->services->isolate;
    int stream = isolate->backend->connect(isolate, err);
    if (stream < 0)
        return stream;
    CLEANUP(watch_close) struct watch *watch = watch_readable(run->services->loop, stream, answered, run);
    if (!watch)
        return error_set(err, -EIO, "the supervisor cannot watch a stream to init");
    int r = message_send(stream, request, NULL);
    if (r < 0)
        return error_code(err, r, "cannot reach the sandbox's init");
    *ret = take_ptr(&watch);
    return 0;
}

/* Returns the byte, -EAGAIN, or -EPIPE. */
static int read_answer(const struct watch *stream)
{
    uint8_t byte;
    ssize_t n = recv(watch_fd(stream), &byte, 1, MSG_DONTWAIT);
    if (n == 1)
        return byte;
    return n < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
}

static void on_listen_due(void *run)
{
    service_endpoint_open(run);
}

static void lose_endpoint(struct service_run *run, int code, const struct error *err)
{
    service_endpoint_close(run);
    retry_later(run, &run->listen_retry, on_listen_due);
    service_failed(run, code, err);
}

static void on_listening(void *context)
{
    struct service_run *run = context;
    int answer = read_answer(run->listening);
    if (answer == -EAGAIN)
        return;
    if (answer == 0 && !run->listens) {
        run->listens = true;
        service_progressed(run);
        return;
    }
    AUTO_ERROR struct error err = { 0 };
    AUTO_FREE char *endpoint = service_address_text(&run->service.endpoint);
    int r;
    if (answer < 0 || run->listens)
        r = error_set(&err, -EPIPE, "the process that keeps %s open in the sandbox has ended", endpoint);
    else if (answer == EADDRINUSE)
        r = error_set(&err, -answer, "%s is in use in the sandbox; end what has it, or restart the sandbox", endpoint);
    else
        r = error_code(&err, -answer, "cannot listen on %s in the sandbox", endpoint);
    lose_endpoint(run, r, &err);
}

void service_endpoint_open(struct service_run *run)
{
    retry_note_try(run, &run->listen_retry);
    run->listener = run->services->next_listener++;
    AUTO_ERROR struct error err = { 0 };
    int r = ask_init(run, "endpoint", on_listening, &run->listening, &err);
    if (r < 0)
        lose_endpoint(run, r, &err);
}

void service_endpoint_close(struct service_run *run)
{
    run->listens = false;
    watch_close(&run->accepting);
    watch_close(&run->listening);
    watch_close(&run->accept_retry.timer);
    watch_close(&run->listen_retry.timer);
}

static void on_accept_due(void *context)
{
    struct service_run *run = context;
    watch_close(&run->accept_retry.timer);
    service_endpoint_admit(run);
}

static bool can_serve(const struct service_run *run)
{
    return run->listens && service_process_has_room(run);
}

static void on_accepted(void *context)
{
    struct service_run *run = context;
    /* Since we asked, the helper may have ended, or other services' clients have taken the last places. */
    if (!can_serve(run)) {
        watch_pause(run->accepting);
        return;
    }
    int answer = read_answer(run->accepting);
    if (answer == -EAGAIN)
        return;
    AUTO_CLOSE int stream = watch_release(&run->accepting);
    if (answer < 0) {
        /* Init could not fork, for example. */
        retry_later(run, &run->accept_retry, on_accept_due);
        return;
    }
    run->accept_retry.delay_ms = 0;
    service_process_pass(run, stream);
    service_endpoint_admit(run);
}

void service_endpoint_admit(struct service_run *run)
{
    if (!can_serve(run) || run->accept_retry.timer)
        return;
    if (run->accepting) {
        watch_resume(run->accepting);
        return;
    }
    retry_note_try(run, &run->accept_retry);
    AUTO_ERROR struct error ignored = { 0 };
    if (ask_init(run, "accept", on_accepted, &run->accepting, &ignored) < 0)
        retry_later(run, &run->accept_retry, on_accept_due);
}
