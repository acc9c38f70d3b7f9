/*
 * kitbox-ssh HOST: an SSH server for one client, on standard input and output. ssh starts it as its ProxyCommand, through
 * `kitbox __ssh`. It has the user's rights, and of the sandbox's bytes it reads only what `kitbox exec` does.
 */
#include <signal.h>
#include <stdio.h>

#include "base/env.h"
#include "base/secrecy.h"
#include "base/terminal_state.h"
#include "base/ui.h"
#include "ssh/helper/command.h"
#include "ssh/helper/connection.h"
#include "ssh/helper/transport.h"

/* ssh may have made the terminal raw by now. */
static void print_notice(UNUSED void *context, const char *text)
{
    fprintf(stderr, MESSAGE_PREFIX "%s%s", text, isatty(STDERR_FILENO) ? "\r\n" : "\n");
}

static bool print_lines(UNUSED void *context, const char *lines)
{
    return fputs(lines, stderr) >= 0;
}

static int refuse_approval(UNUSED void *context, const char *subject, struct error *err)
{
    return error_refuse(err, "%s your approval, which cannot be given over SSH", subject);
}

/* A session's terminal may be an editor's, which shows it to nobody. A warning then still comes at the next command. */
static enum audience find_audience(UNUSED void *context)
{
    return ferror(stderr) ? AUDIENCE_NOBODY : AUDIENCE_OUTPUT;
}

static void make_legible(UNUSED void *context)
{
    terminal_make_legible(STDERR_FILENO);
}

static const struct ui ssh_ui = {
    .notice = print_notice,
    .show = print_lines,
    .approve = refuse_approval,
    .audience = find_audience,
    .make_legible = make_legible,
};

int main(int argc, char **argv)
{
    env_use(environ);
    ui_use(&ssh_ui);
    secrecy_begin();
    if (argc != 2) {
        notice("kitbox-ssh is for ssh to run; see 'kitbox setup ssh --help'");
        return 1;
    }
    /* A master connection outlives the command that made it, and that command's Ctrl-C must not end us. */
    command_note_terminal_modes();
    setsid();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);

    AUTO_ERROR struct error err = { 0 };
    ssh_session session = NULL;
    int r = transport_open(&session, &err);
    if (r == 0)
        r = connection_serve(session, argv[1], &err);
    if (r < 0)
        error_print(&err);
    ssh_free(session);
    return r < 0 ? STATUS_SSH_FAILED : 0;
}
