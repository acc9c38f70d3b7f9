/* Copies a background hook's output to its log. The bytes are hostile, and are never looked at here. */
#include "base/alloc.h"
#include "base/fs.h"
#include "store/hook_logs.h"
#include "supervisor/supervisor.h"

struct recorder {
    uv_poll_t watch;
    int stream, log;
    size_t kept;
};

static void on_closed(uv_handle_t *watch)
{
    struct recorder *recorder = watch->data;
    close(recorder->stream);
    close(recorder->log);
    free(recorder);
}

static void on_output(uv_poll_t *watch, UNUSED int status, UNUSED int events)
{
    static const char full[] = "\n[the rest is past the log's limit of 1 MiB]\n";
    struct recorder *recorder = watch->data;
    char chunk[4096];
    ssize_t n = read(recorder->stream, chunk, sizeof chunk);
    if (n < 0 && errno == EAGAIN)
        return;
    recorder->kept += (size_t)MAX(n, 0);
    if (recorder->kept > HOOK_LOG_LIMIT)
        write_all(recorder->log, full, sizeof full - 1);
    else if (n > 0 && write_all(recorder->log, chunk, (size_t)n) == 0)
        return;
    uv_close((uv_handle_t *)watch, on_closed);
}

int recorder_start(uv_loop_t *loop, struct message_fds *fds, struct error *err)
{
    AUTO_FREE struct recorder *recorder = xcalloc(1, sizeof *recorder);
    if (fds->count != 2 || uv_poll_init(loop, &recorder->watch, fds->fd[0]) < 0)
        return error_set(err, -EMFILE, "the supervisor cannot follow its output");
    recorder->stream = take_fd(&fds->fd[0]);
    recorder->log = take_fd(&fds->fd[1]);
    recorder->watch.data = recorder;
    uv_poll_start(&take_ptr(&recorder)->watch, UV_READABLE, on_output);
    return 0;
}
