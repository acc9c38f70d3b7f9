#include "ssh/helper/channel.h"

#include <signal.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "wire/init.h"

enum {
    CLOSE_GRACE_MS = 2000,
};

static size_t unsent(const struct flow *flow)
{
    return flow->bytes.len - flow->sent;
}

static void flow_empty(struct flow *flow)
{
    flow->bytes.len = 0;
    flow->sent = 0;
}

static void flow_drop(struct flow *flow)
{
    close_fd(&flow->fd);
    buf_free(&flow->bytes);
    flow->sent = 0;
}

static bool flow_is_over(const struct flow *flow)
{
    return flow->fd < 0 && unsent(flow) == 0;
}

/* What is not consumed here stays in libssh, which then gives the client no more room. */
static int on_data(UNUSED ssh_session session, UNUSED ssh_channel ssh, UNUSED void *data, uint32_t len, int is_errors,
                   void *context)
{
    ((struct channel *)context)->has_unread = true;
    return is_errors ? (int)len : 0;
}

static void on_eof(UNUSED ssh_session session, UNUSED ssh_channel ssh, void *context)
{
    ((struct channel *)context)->client_sent_eof = true;
}

static void on_close(UNUSED ssh_session session, UNUSED ssh_channel ssh, void *context)
{
    struct channel *channel = context;
    channel->client_sent_eof = true;
    channel->client_closed = true;
}

/* The process passes these on to the command. It could not do that with KILL, for which it hangs up instead. */
static void on_signal(UNUSED ssh_session session, UNUSED ssh_channel ssh, const char *name, void *context)
{
    static const struct {
        const char *name;
        int number;
    } signals[] = { { "HUP", SIGHUP },   { "INT", SIGINT },   { "QUIT", SIGQUIT }, { "TERM", SIGTERM },
                    { "USR1", SIGUSR1 }, { "USR2", SIGUSR2 }, { "KILL", SIGHUP } };
    const struct channel *channel = context;
    TABLE_EACH(row, signals)
        if (channel->pid > 0 && streq(name, row->name))
            kill(channel->pid, row->number);
}

/* ssh asks for no reply to this request, so it would never tell its user. Nothing here can open an agent's channel. */
static void on_agent(UNUSED ssh_session session, UNUSED ssh_channel ssh, void *context)
{
    static const char refusal[] = "agent forwarding is refused; a Kit can ask for your agent with ssh-agent@1";
    struct strv *notices = &((struct channel *)context)->wishes.notices;
    if (!strv_contains(notices, refusal))
        strv_add(notices, refusal);
}

struct channel *channel_create(void)
{
    struct channel *channel = xmalloc(sizeof *channel);
    *channel = (struct channel){
        .callbacks = { .userdata = channel,
                       .channel_data_function = on_data,
                       .channel_eof_function = on_eof,
                       .channel_close_function = on_close,
                       .channel_signal_function = on_signal,
                       .channel_auth_agent_req_function = on_agent },
        .input.fd = -1,
        .output.fd = -1,
        .errors.fd = -1,
    };
    ssh_callbacks_init(&channel->callbacks);
    return channel;
}

void channel_destroy(struct channel *channel)
{
    if (channel->pid > 0)
        kill(channel->pid, SIGHUP);
    if (channel->ssh) {
        ssh_remove_channel_callbacks(channel->ssh, &channel->callbacks);
        ssh_channel_free(channel->ssh);
    }
    ssh_message_free(channel->opening);
    flow_drop(&channel->input);
    flow_drop(&channel->output);
    flow_drop(&channel->errors);
    wishes_free(&channel->wishes);
    free(channel);
}

bool channel_accept(struct channel *channel, ssh_message request)
{
    channel->ssh = ssh_message_channel_request_open_reply_accept(request);
    return channel->ssh && ssh_set_channel_callbacks(channel->ssh, &channel->callbacks) == SSH_OK;
}

void channel_drop_output(struct channel *channel)
{
    channel->has_lost_reader = true;
    flow_drop(&channel->output);
}

/*
 * Each read makes libssh offer the client a whole window again, however much it still holds. So all of that is taken at
 * once, and only when the last lot has gone: a command that reads slowly then costs two windows at most.
 */
static bool fetch_input(struct channel *channel)
{
    struct flow *flow = &channel->input;
    if (!channel->has_unread || unsent(flow) > 0)
        return false;
    channel->has_unread = false;
    flow_empty(flow);
    int held = ssh_channel_poll(channel->ssh, false);
    if (held <= 0)
        return true;
    int n = ssh_channel_read_nonblocking(channel->ssh, buf_reserve(&flow->bytes, (size_t)held), (uint32_t)held, false);
    buf_commit(&flow->bytes, (size_t)MAX(n, 0));
    channel->has_unread |= n > 0 && n < held;
    return true;
}

static bool move_input(struct channel *channel)
{
    struct flow *flow = &channel->input;
    if (flow->fd < 0)
        return false;
    bool has_moved = fetch_input(channel);
    if (unsent(flow) > 0) {
        ssize_t n = write(flow->fd, flow->bytes.data + flow->sent, unsent(flow));
        if (n < 0 && errno == EAGAIN)
            return has_moved;
        if (n < 0)
            flow_drop(flow);
        else
            flow->sent += (size_t)n;
        return true;
    }
    if (!channel->client_sent_eof || channel->has_unread)
        return has_moved;
    /* The output may be the same socket. If it is the same terminal, that stays open and sees no end, as under sshd. */
    shutdown(flow->fd, SHUT_WR);
    flow_drop(flow);
    return true;
}

static bool fetch_output(const struct channel *channel, struct flow *flow)
{
    if (flow->fd < 0 || unsent(flow) > 0)
        return false;
    flow_empty(flow);
    ssize_t n = read(flow->fd, buf_reserve(&flow->bytes, FRAME_CHUNK), FRAME_CHUNK);
    bool may_come_later = !channel->is_session || channel->pid > 0;
    if (n < 0 && errno == EAGAIN && may_come_later)
        return false;
    if (n > 0)
        buf_commit(&flow->bytes, (size_t)n);
    else
        close_fd(&flow->fd);
    return true;
}

static bool move_output(struct channel *channel, struct flow *flow, bool may_send)
{
    bool has_moved = fetch_output(channel, flow);
    uint32_t len = (uint32_t)MIN(unsent(flow), ssh_channel_window_size(channel->ssh));
    if (!may_send || len == 0)
        return has_moved;
    const char *data = flow->bytes.data + flow->sent;
    /* While keys are being exchanged again, nothing is taken. */
    int n = flow == &channel->errors ? ssh_channel_write_stderr(channel->ssh, data, len)
                                     : ssh_channel_write(channel->ssh, data, len);
    if (n < 0)
        flow_drop(flow);
    else
        flow->sent += (size_t)n;
    return has_moved || n != 0;
}

static void send_close(struct channel *channel)
{
    /* ssh_channel_close() would send this itself, but then give up if that could not be written out at once. */
    ssh_channel_send_eof(channel->ssh);
    ssh_channel_close(channel->ssh);
    channel->sent_close = true;
    flow_drop(&channel->input);
    flow_drop(&channel->output);
    flow_drop(&channel->errors);
}

/* A client that has sent all its input answers our end of output by closing, so the status must come before that. */
static bool wind_down_session(struct channel *channel)
{
    bool may_finish = channel->has_started && !channel->wishes.terminal && !deadline_has_passed(channel->hang_up_ms);
    if (channel->client_closed && !may_finish) {
        send_close(channel);
        return true;
    }
    if (!channel->has_started || !flow_is_over(&channel->output))
        return false;
    /* The process relays for as long as either direction is open, and no server is left to read. */
    if (channel->wishes.is_sftp)
        flow_drop(&channel->input);
    /* ssh throws away the output that its reader has left, and never gives back the room that this took. */
    bool is_jammed = channel->has_lost_reader && ssh_channel_window_size(channel->ssh) == 0;
    if (channel->pid > 0 || (!flow_is_over(&channel->errors) && !is_jammed))
        return false;
    ssh_channel_request_send_exit_status(channel->ssh, channel->status);
    send_close(channel);
    return true;
}

/* Each direction ends by itself, and the service still gets what the client sent before it closed. */
static bool wind_down_forwarding(struct channel *channel)
{
    if ((channel->sent_eof || channel->client_closed) && channel->input.fd < 0) {
        send_close(channel);
        return true;
    }
    if (channel->sent_eof || !flow_is_over(&channel->output))
        return false;
    ssh_channel_send_eof(channel->ssh);
    channel->sent_eof = true;
    return true;
}

/*
 * A client may close as soon as it has sent its input, of which megabytes can still be on their way. A command gets
 * those, and a moment to finish with them, before it gets a hang-up.
 */
static void follow_close(struct channel *channel, bool has_taken_input)
{
    flow_drop(&channel->output);
    flow_drop(&channel->errors);
    if (channel->is_session && (channel->hang_up_ms == 0 || has_taken_input))
        channel->hang_up_ms = monotonic_ms() + CLOSE_GRACE_MS;
}

bool channel_move(struct channel *channel, bool may_send)
{
    if (channel->sent_close) {
        channel->is_finished = channel->client_closed;
        return channel->is_finished;
    }
    bool has_moved = move_input(channel);
    if (channel->client_closed)
        follow_close(channel, has_moved);
    has_moved |= move_output(channel, &channel->errors, may_send);
    has_moved |= move_output(channel, &channel->output, may_send);
    has_moved |= channel->is_session ? wind_down_session(channel) : wind_down_forwarding(channel);
    return has_moved;
}

void channel_watch(const struct channel *channel, struct pollfd watch[CHANNEL_WATCHES])
{
    watch[0] = (struct pollfd){ .fd = unsent(&channel->input) > 0 ? channel->input.fd : -1, .events = POLLOUT };
    watch[1] = (struct pollfd){ .fd = unsent(&channel->output) == 0 ? channel->output.fd : -1, .events = POLLIN };
    watch[2] = (struct pollfd){ .fd = unsent(&channel->errors) == 0 ? channel->errors.fd : -1, .events = POLLIN };
}
