#include "ssh/helper/command.h"

#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/prctl.h>

#include "base/alloc.h"
#include "base/process.h"
#include "sandbox/kitbox.h"
#include "sandbox/report/warnings.h"
#include "ssh/helper/sftp.h"
#include "wire/preferences.h"

enum {
    MAX_VARIABLES = 64,
};

static const enum env_variable preferences[] = {
    ENV_LANG,        ENV_LC_ALL,         ENV_LC_ADDRESS,        ENV_LC_COLLATE,
    ENV_LC_CTYPE,    ENV_LC_MEASUREMENT, ENV_LC_IDENTIFICATION, ENV_LC_MESSAGES,
    ENV_LC_MONETARY, ENV_LC_NAME,        ENV_LC_NUMERIC,        ENV_LC_PAPER,
    ENV_LC_TIME,     ENV_LC_TELEPHONE,   ENV_NO_COLOR,          ENV_FORCE_COLOR,
    ENV_CLICOLOR,    ENV_CLICOLOR_FORCE, ENV_COLORTERM,         ENV_COLORFGBG,
    ENV_TZ,          ENV_TERM_PROGRAM,   ENV_VTE_VERSION,       ENV_TERM_PROGRAM_VERSION,
};

static struct termios users_modes;
static bool has_users_modes;

void wishes_free(struct wishes *wishes)
{
    free(wishes->command);
    free(wishes->terminal);
    strv_free(&wishes->variables);
    strv_free(&wishes->notices);
}

bool wishes_add_variable(struct wishes *wishes, const char *name, const char *value)
{
    /* git asks for its faster protocol this way. */
    bool is_allowed = streq(name, "GIT_PROTOCOL") && is_plain_name(value, "=:-");
    TABLE_EACH(variable, preferences)
        is_allowed |= streq(name, env_name(*variable));
    if (!is_allowed || wishes->variables.len >= MAX_VARIABLES)
        return false;
    strv_add_owned(&wishes->variables, xasprintf("%s=%s", name, value));
    return true;
}

/* A preference goes into our own environment, from which kitbox_exec() takes it only if its value is harmless. */
static bool adopt_preference(const char *assignment)
{
    TABLE_EACH(variable, preferences) {
        const char *rest = after_prefix(assignment, env_name(*variable));
        if (rest && *rest == '=') {
            env_set(*variable, rest + 1);
            return true;
        }
    }
    return false;
}

/* The shell is no login shell, because many an image's /etc/profile would replace the PATH that its Kits have set. */
static int run_shell(const struct login *login, const struct wishes *wishes, struct error *err)
{
    CLEANUP(env_request_free) struct env_request env = { 0 };
    strv_add_owned(&env.assignments, xasprintf("SHELL=%s", login->shell));
    STRV_EACH(assignment, &wishes->variables)
        if (!adopt_preference(assignment))
            strv_add(&env.assignments, assignment);
    env_set(ENV_TERM, wishes->terminal);

    AUTO_STRV struct strv argv = { 0 };
    strv_add(&argv, login->shell);
    if (wishes->command) {
        strv_add(&argv, "-c");
        strv_add(&argv, wishes->command);
    }
    /* A person at a prompt wants the workspace. scp, rsync, git and editors take a relative path to start at home. */
    bool is_at_prompt = wishes->terminal && !wishes->command;
    struct exec_request request = {
        .sandbox = login->sandbox_id,
        .argv = &argv,
        .env = env,
        .user = login->user,
        .workdir = is_at_prompt ? NULL : login->home,
        .interactive = true,
        .tty = wishes->terminal != NULL,
        /* An editor's script starts a server that outlives the connection, and that its other windows share. */
        .spares_servers = true,
    };
    return kitbox_exec(&request, &(struct streams){ STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO }, err);
}

/* What we ignore or block, or ssh did before us, is not the command's concern. */
static void reset_signals(void)
{
    for (int number = 1; number < SIGSYS; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static bool become_child(pid_t parent, const int streams[3], bool has_terminal)
{
    reset_signals();
    if (prctl(PR_SET_PDEATHSIG, SIGHUP) < 0 || getppid() != parent || setsid() < 0)
        return false;
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (dup2(streams[fd], fd) < 0)
            return false;
    /* As its controlling terminal, it tells the child of each new size. */
    if (has_terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        return false;
    return close_range(STDERR_FILENO + 1, ~0U, 0) == 0;
}

static int run_child(const struct login *login, const struct wishes *wishes)
{
    STRV_EACH(text, &wishes->notices)
        notice("%s", text);
    AUTO_ERROR struct error err = { 0 };
    int status = wishes->is_sftp ? sftp_relay(login, STDIN_FILENO, &err) : run_shell(login, wishes, &err);
    if (status < 0)
        error_print(&err);
    warnings_show_at_exit();
    return status < 0 ? STATUS_SSH_FAILED : status;
}

void command_note_terminal_modes(void)
{
    AUTO_CLOSE int terminal = open("/dev/tty", O_RDONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    has_users_modes = terminal >= 0 && tcgetattr(terminal, &users_modes) == 0;
}

/* The child's three streams, and our ends of them. */
struct ends {
    int theirs[3], ours[3];
};

static void ends_close(struct ends *ends)
{
    TABLE_EACH(fd, ends->theirs)
        close_fd(fd);
    TABLE_EACH(fd, ends->ours)
        close_fd(fd);
}

/* Gives stream `to` the same two ends as the input has. */
static int share_ends(struct ends *ends, int to, struct error *err)
{
    ends->theirs[to] = fcntl(ends->theirs[STDIN_FILENO], F_DUPFD_CLOEXEC, 0);
    ends->ours[to] = fcntl(ends->ours[STDIN_FILENO], F_DUPFD_CLOEXEC, 0);
    return ends->theirs[to] < 0 || ends->ours[to] < 0 ? error_errno(err, "cannot make a session's streams") : 0;
}

/*
 * kitbox_exec() filters what goes to a terminal, and takes the size and the control keys from it. Keys that are typed
 * before the command runs are for the terminal in the sandbox, so this one must neither echo nor act on them.
 */
static int open_terminal(const struct winsize *size, struct ends *ends, struct error *err)
{
    struct termios modes;
    if (openpty(&ends->ours[STDIN_FILENO], &ends->theirs[STDIN_FILENO], NULL, NULL, size) < 0 ||
        tcgetattr(ends->theirs[STDIN_FILENO], &modes) < 0)
        return error_errno(err, "cannot make a terminal");
    if (has_users_modes)
        memcpy(modes.c_cc, users_modes.c_cc, sizeof modes.c_cc);
    cfmakeraw(&modes);
    modes.c_oflag |= OPOST;
    modes.c_iflag |= has_users_modes ? users_modes.c_iflag & IXON : IXON;
    if (tcsetattr(ends->theirs[STDIN_FILENO], TCSANOW, &modes) < 0)
        return error_errno(err, "cannot set a terminal's modes");
    int r = share_ends(ends, STDOUT_FILENO, err);
    if (r < 0)
        return r;
    r = share_ends(ends, STDERR_FILENO, err);
    close_fd(&ends->ours[STDERR_FILENO]);
    return r;
}

static int open_ends(const struct wishes *wishes, struct ends *ends, struct error *err)
{
    if (wishes->terminal && !wishes->is_sftp)
        return open_terminal(&wishes->size, ends, err);
    int r = make_pipe(&ends->ours[STDERR_FILENO], &ends->theirs[STDERR_FILENO], err);
    if (r < 0)
        return r;
    if (wishes->is_sftp) {
        r = make_socket_pair(&ends->ours[STDIN_FILENO], &ends->theirs[STDIN_FILENO], err);
        return r < 0 ? r : share_ends(ends, STDOUT_FILENO, err);
    }
    r = make_pipe(&ends->theirs[STDIN_FILENO], &ends->ours[STDIN_FILENO], err);
    return r < 0 ? r : make_pipe(&ends->ours[STDOUT_FILENO], &ends->theirs[STDOUT_FILENO], err);
}

int command_start(const struct login *login, const struct wishes *wishes, struct command *ret, struct error *err)
{
    CLEANUP(ends_close) struct ends ends = { { -1, -1, -1 }, { -1, -1, -1 } };
    int r = open_ends(wishes, &ends, err);
    if (r < 0)
        return r;
    pid_t parent = getpid(), pid = fork();
    if (pid < 0)
        return error_errno(err, "cannot fork");
    if (pid == 0) {
        bool is_ready = become_child(parent, ends.theirs, isatty(ends.theirs[STDIN_FILENO]));
        _exit(is_ready ? run_child(login, wishes) : STATUS_SSH_FAILED);
    }
    TABLE_EACH(fd, ends.ours)
        if (*fd >= 0)
            fcntl(*fd, F_SETFL, O_NONBLOCK);
    *ret = (struct command){ pid, take_fd(&ends.ours[0]), take_fd(&ends.ours[1]), take_fd(&ends.ours[2]) };
    return 0;
}
