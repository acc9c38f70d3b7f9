#include "job/screen_server.h"

#include <signal.h>
#include <sys/prctl.h>

#include "base/fs.h"
#include "linux/confine.h"
#include "terminal/screen.h"

static void answer(struct screen *screen, const struct screen_request *request, struct slice bytes, struct buf *reply)
{
    static struct screen_view views[SCREEN_VIEWS];
    struct screen_view *view = &views[request->view % SCREEN_VIEWS];
    unsigned rows = request->size >> 16, columns = request->size & 0xffff;
    switch (request->op) {
    case SCREEN_FEED:
        screen_feed(screen, bytes, reply);
        break;
    case SCREEN_RESIZE:
        screen_resize(screen, rows, columns);
        break;
    case SCREEN_FORGET:
        *view = (struct screen_view){ 0 };
        break;
    case SCREEN_MARK:
        screen_mark(screen, view);
        break;
    case SCREEN_PAINT:
    case SCREEN_RESUME:
        screen_paint(screen, view, rows, columns, request->op == SCREEN_RESUME, reply);
        break;
    case SCREEN_TRANSCRIBE:
        screen_transcribe(screen, reply);
        break;
    }
}

static bool serve_one(int socket, struct screen *screen)
{
    struct screen_request request;
    AUTO_BUF struct buf bytes = { 0 }, reply = { 0 };
    if (read_exact(socket, &request, sizeof request) < 0 ||
        read_exact(socket, buf_reserve(&bytes, request.len), request.len) < 0)
        return false;
    buf_commit(&bytes, request.len);
    answer(screen, &request, buf_slice(&bytes), &reply);
    uint32_t len = (uint32_t)reply.len;
    return write_all(socket, &len, sizeof len) == 0 && write_all(socket, reply.data, reply.len) == 0;
}

void screen_serve(int socket, uint32_t size)
{
    /* The environment is the user's, and this process may be taken over. */
    for (char **variable = environ; *variable; variable++)
        explicit_bzero(*variable, strlen(*variable));
    prctl(PR_SET_NAME, "kitbox-screen");
    if (dup2(socket, STDIN_FILENO) < 0 || close_range(STDERR_FILENO + 1, ~0U, 0) < 0)
        _exit(1);
    AUTO_ERROR struct error err = { 0 };
    struct confinement_rights none = { 0 };
    if (confine_server(-1, none, &err) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || confine_child(none, &err) < 0) {
        error_print(&err);
        _exit(1);
    }
    close(STDERR_FILENO);
    struct screen *screen = screen_new(size >> 16, size & 0xffff);
    while (serve_one(STDIN_FILENO, screen)) {
    }
    _exit(0);
}
