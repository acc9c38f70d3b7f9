#include "ssh/helper/session.h"

#include "base/alloc.h"

/* libssh 0.10 would rather call back with a terminal's details, but then it would not queue the other requests. */
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

enum {
    MAX_NOTICES = 16,
};

static void take_size(struct channel *channel, ssh_message request)
{
    int rows = ssh_message_channel_request_pty_height(request),
        columns = ssh_message_channel_request_pty_width(request);
    channel->wishes.size = (struct winsize){ .ws_row = (uint16_t)MIN(MAX(rows, 0), UINT16_MAX),
                                             .ws_col = (uint16_t)MIN(MAX(columns, 0), UINT16_MAX) };
    if (channel->has_started && channel->wishes.terminal)
        ioctl(channel->output.fd, TIOCSWINSZ, &channel->wishes.size);
}

/* ssh asks for no reply to some requests, so the user hears of a refusal on the session's errors. */
static int refuse(struct channel *channel, char *text)
{
    if (channel->wishes.notices.len < MAX_NOTICES)
        strv_add(&channel->wishes.notices, text);
    free(text);
    return -EPERM;
}

static int take_variable(struct channel *channel, ssh_message request)
{
    const char *name = ssh_message_channel_request_env_name(request);
    if (wishes_add_variable(&channel->wishes, name, ssh_message_channel_request_env_value(request)))
        return 0;
    /* Distributions have ssh send all of LC_*, where terminals keep names of their own. */
    if (after_prefix(name, "LC_") || streq(name, "TERM"))
        return -EPERM;
    return refuse(channel, xasprintf("the variable %s does not cross into the sandbox; set it in the command", name));
}

static int start(struct channel *channel, const struct login *login, struct error *err)
{
    struct command command;
    int r = command_start(login, &channel->wishes, &command, err);
    if (r < 0)
        return r;
    channel->has_started = true;
    channel->pid = command.pid;
    channel->input.fd = command.input;
    channel->output.fd = command.output;
    channel->errors.fd = command.errors;
    return 0;
}

static int take_before_start(struct channel *channel, ssh_message request, const struct login *login, struct error *err)
{
    struct wishes *wishes = &channel->wishes;
    switch (ssh_message_subtype(request)) {
    case SSH_CHANNEL_REQUEST_PTY:
        text_replace(&wishes->terminal, xstrdup(ssh_message_channel_request_pty_term(request)));
        take_size(channel, request);
        return 0;
    case SSH_CHANNEL_REQUEST_ENV:
        return take_variable(channel, request);
    case SSH_CHANNEL_REQUEST_X11:
        return refuse(channel, xstrdup("X11 forwarding is refused, since it would give the sandbox your display"));
    case SSH_CHANNEL_REQUEST_EXEC:
        text_replace(&wishes->command, xstrdup(ssh_message_channel_request_command(request)));
        return start(channel, login, err);
    case SSH_CHANNEL_REQUEST_SHELL:
        return start(channel, login, err);
    case SSH_CHANNEL_REQUEST_SUBSYSTEM:
        wishes->is_sftp = streq(ssh_message_channel_request_subsystem(request), "sftp");
        return wishes->is_sftp ? start(channel, login, err) : error_set(err, -ENOENT, "the only subsystem is sftp");
    default:
        return -ENOSYS;
    }
}

/*
 * libssh does not give the name of a request that it does not know. Once a command runs, OpenSSH sends only two such:
 * a break, which takes a terminal, and eow@openssh.com, which says that the reader of the output has gone.
 */
static bool is_end_of_write(const struct channel *channel, ssh_message request)
{
    const char *client = ssh_get_clientbanner(ssh_channel_get_session(channel->ssh));
    return ssh_message_subtype(request) == SSH_CHANNEL_REQUEST_UNKNOWN && !channel->wishes.terminal && client &&
           after_prefix(client, "SSH-2.0-OpenSSH_");
}

int session_take_request(struct channel *channel, ssh_message request, const struct login *login, struct error *err)
{
    if (ssh_message_subtype(request) == SSH_CHANNEL_REQUEST_WINDOW_CHANGE) {
        take_size(channel, request);
        return 0;
    }
    if (!channel->has_started)
        return take_before_start(channel, request, login, err);
    if (!is_end_of_write(channel, request))
        return -ENOSYS;
    channel_drop_output(channel);
    return 0;
}
