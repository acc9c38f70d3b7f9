#include "top/terminal.h"

#include <curses.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <termios.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/process.h"
#include "base/text.h"
#include "top/pen.h"

#define ALTERNATIVES "'kitbox ls', 'kitbox ps' and 'kitbox requests' list the same, also with --json"

enum {
    ESCAPE_DELAY_MS = 50
};

static const int caught[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGCONT, SIGWINCH, SIGCHLD };
static sigset_t blocked;
static int signals = -1;
static int ending_signal;
static bool marks_pastes;

static void do_nothing(UNUSED int number)
{
}

/* ncurses installs handlers of its own for the signals that have none. */
static int catch_signals(struct error *err)
{
    sigemptyset(&blocked);
    TABLE_EACH(number, caught)
        sigaddset(&blocked, *number);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    TABLE_EACH(number, caught)
        signal(*number, do_nothing);
    signals = signalfd(-1, &blocked, SFD_CLOEXEC | SFD_NONBLOCK);
    return signals < 0 ? error_errno(err, "cannot watch for signals") : 0;
}

static void follow_size(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row > 0 && size.ws_col > 0)
        resize_term(size.ws_row, size.ws_col);
    clearok(curscr, true);
}

/* A host often lacks the description of a newer terminal, above all over SSH. Those all understand an xterm's codes. */
static int start_curses(const char *name, char **ret_remark, struct error *err)
{
    if (newterm(name, stdout, stdin))
        return 0;
    if (!newterm("xterm", stdout, stdin))
        return error_set(err, -ENOENT,
                         "this host has no description of the terminal '%s'; install ncurses-base, or name a folder "
                         "that has one in TERMINFO",
                         name);
    *ret_remark = xasprintf("This host has no description of the terminal '%s', so it is taken for an xterm.", name);
    return 0;
}

int terminal_open(char **ret_remark, struct error *err)
{
    if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return error_set(err, -ENOTTY, "top needs a terminal; " ALTERNATIVES);
    setlocale(LC_CTYPE, "");
    const char *name = env_nonempty(ENV_TERM) ?: "dumb";
    int r = catch_signals(err);
    if (r < 0)
        return r;
    r = start_curses(name, ret_remark, err);
    if (r < 0)
        return r;
    if (!tigetstr("cup"))
        return error_set(err, -ENOTTY, "top needs a terminal that can place its cursor, and TERM is '%s'; %s",
                         env_text(ENV_TERM), ALTERNATIVES);
    cbreak();
    noecho();
    nonl();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    pen_prepare_colors();
    follow_size();
    return 0;
}

static void set_paste_marks(bool wanted)
{
    if (marks_pastes == wanted)
        return;
    marks_pastes = wanted;
    fputs(wanted ? "\033[?2004h" : "\033[?2004l", stdout);
    fflush(stdout);
}

void terminal_mark_pastes(void)
{
    set_paste_marks(true);
}

static void leave_screen(void)
{
    set_paste_marks(false);
    if (stdscr && !isendwin())
        endwin();
}

void terminal_close(void)
{
    leave_screen();
    TABLE_EACH(number, caught)
        signal(*number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &blocked, NULL);
    close_fd(&signals);
}

int terminal_signal_fd(void)
{
    return signals;
}

/* Returns after `fg`, or at once where no shell could continue us. */
static void suspend(void)
{
    leave_screen();
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGTSTP);
    signal(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    sigprocmask(SIG_BLOCK, &only, NULL);
    signal(SIGTSTP, do_nothing);
}

/* 0 when there is none. */
static int next_signal(void)
{
    struct signalfd_siginfo info;
    return read(signals, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : 0;
}

int terminal_take_signals(void)
{
    for (int number; !ending_signal && (number = next_signal()) != 0;) {
        if (number == SIGTSTP)
            suspend();
        else if (number == SIGWINCH || number == SIGCONT)
            follow_size();
        else if (number != SIGCHLD)
            ending_signal = number;
    }
    return ending_signal;
}

/* Ctrl-C is the command's to handle. It shares our process group, so the shell sees the two as one job. */
static void pass_signals(pid_t command)
{
    for (int number; (number = next_signal()) != 0;) {
        if (number == SIGTSTP)
            suspend();
        if (number == SIGTERM || number == SIGHUP) {
            ending_signal = number;
            kill(command, number);
        }
    }
}

static int await_command(pid_t command)
{
    for (;;) {
        pass_signals(command);
        int status;
        pid_t changed = waitpid(command, &status, WNOHANG | WUNTRACED);
        if (changed < 0)
            return negative_errno();
        if (changed == 0) {
            wait_until_readable(signals, 0);
        } else if (WIFSTOPPED(status)) {
            /* It has stopped itself alone, and the shell takes over only once we stop too. */
            suspend();
            kill(command, SIGCONT);
        } else {
            return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
        }
    }
}

/* Returns 0, or a signal that came first and matters. */
static int await_key(void)
{
    for (;;) {
        struct pollfd watch[] = { { .fd = STDIN_FILENO, .events = POLLIN }, { .fd = signals, .events = POLLIN } };
        if (poll(watch, ARRAY_LEN(watch), -1) < 0 || watch[0].revents)
            return 0;
        int number = next_signal();
        if (number == SIGTERM || number == SIGHUP)
            return number;
    }
}

static void pause_for_key(void)
{
    struct termios usual;
    if (tcgetattr(STDIN_FILENO, &usual) < 0)
        return;
    struct termios raw = usual;
    raw.c_lflag &= ~(tcflag_t)(ICANON | ECHO | ISIG);
    raw.c_cc[VMIN] = 1;
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &raw);
    fputs("Press any key to go back to the dashboard.", stdout);
    fflush(stdout);
    ending_signal = await_key();
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &usual);
    puts("");
    fflush(stdout);
}

int terminal_run(const char *title, const char *const *words, int pause_from, struct error *err)
{
    AUTO_STRV struct strv argv = { 0 };
    strv_add_owned(&argv, dir_program("kitbox"));
    for (; *words; words++)
        strv_add(&argv, *words);
    leave_screen();
    AUTO_FREE char *printable = text_printable(title);
    printf("-- %s --\n", printable);
    fflush(stdout);

    /* Its errors and questions must be seen, even if ours go to a file. */
    struct spawn spawn = { .argv = (const char *const *)argv.items,
                           .fds = (const int[]){ STDIN_FILENO, STDOUT_FILENO, STDOUT_FILENO },
                           .fd_count = 3 };
    pid_t command;
    int r = spawn_process(&spawn, &command, err);
    if (r < 0)
        return r;
    int status = await_command(command);
    if (status >= pause_from && !ending_signal)
        pause_for_key();
    /* What was typed for the command must not act on the dashboard. */
    flushinp();
    follow_size();
    return status < 0 ? error_code(err, status, "cannot wait for kitbox") : status;
}
