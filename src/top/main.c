/* kitbox-top, which `kitbox top` becomes. It is a program of its own so that `kitbox` need not load ncurses. */
#include <curses.h>
#include <signal.h>

#include "base/env.h"
#include "base/secrecy.h"
#include "sandbox/report/warnings.h"
#include "top/board.h"
#include "top/changes.h"
#include "top/draw.h"
#include "top/feeds.h"
#include "top/input.h"
#include "top/keys.h"
#include "top/task.h"
#include "top/terminal.h"

enum {
    TICK_MS = 250,
    OWN_FDS = 2,
};

/* Each key gets a drawing of its own, so that no question is answered before it has been shown. */
static bool take_key(bool *ret_may_have_more)
{
    int key = input_take_key(ret_may_have_more);
    return key == ERR || keys_press(key);
}

/* Returns the signal that has ended it, or 0 for the key that quits. */
static int run(void)
{
    for (bool may_have_key = false;;) {
        int ending = terminal_take_signals();
        if (ending)
            return ending;
        terminal_mark_pastes();
        draw_board();
        feeds_tick();
        changes_tick();

        struct pollfd watch[OWN_FDS + TASK_LIMIT] = { { .fd = STDIN_FILENO, .events = POLLIN },
                                                      { .fd = terminal_signal_fd(), .events = POLLIN } };
        size_t count = OWN_FDS + tasks_watch(watch + OWN_FDS);
        poll(watch, count, may_have_key ? 0 : TICK_MS);
        /* No SIGHUP comes where the terminal is not our controlling one, or our shell passes none on. */
        if (watch[0].revents & (POLLHUP | POLLERR | POLLNVAL))
            return SIGHUP;
        /* Keys come before news, so that they act on what the screen shows. */
        if (!take_key(&may_have_key))
            return 0;
        tasks_collect();
    }
}

/* A stop or an answer goes on without us, but then nobody would hear that it failed. */
static int await_actions(void)
{
    tasks_cancel_readers();
    if (!task_at(0))
        return EXIT_SUCCESS;
    notice("waiting for a stop or an answer to finish; it goes on after Ctrl-C");
    struct pollfd watch[TASK_LIMIT];
    while (task_at(0)) {
        poll(watch, tasks_watch(watch), -1);
        tasks_collect();
    }
    error_print(&(struct error){ .message = board.message });
    return board.message_is_error ? EXIT_FAILURE : EXIT_SUCCESS;
}

static void print_notice(UNUSED void *context, const char *text)
{
    fprintf(stderr, MESSAGE_PREFIX "%s\n", text);
}

static bool print_lines(UNUSED void *context, const char *lines)
{
    return fputs(lines, stderr) >= 0;
}

static enum audience find_audience(UNUSED void *context)
{
    return isatty(STDERR_FILENO) ? AUDIENCE_TERMINAL : AUDIENCE_NOBODY;
}

int main(void)
{
    static const struct ui ui = { .notice = print_notice, .show = print_lines, .audience = find_audience };
    env_use(environ);
    ui_use(&ui);
    secrecy_begin();
    board_init();

    AUTO_ERROR struct error err = { 0 };
    if (terminal_open(&board.message, &err) < 0) {
        terminal_close();
        error_print(&err);
        return EXIT_FAILURE;
    }
    int ending = run();
    terminal_close();
    if (ending) {
        raise(ending);
        return 128 + ending;
    }
    int status = await_actions();
    warnings_show_at_exit();
    return status;
}
