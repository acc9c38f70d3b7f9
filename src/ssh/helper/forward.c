#include "ssh/helper/forward.h"

#include <arpa/inet.h>
#include <fcntl.h>

#include "control/control.h"

/* No name is ever looked up. Null for any host but the loopback. */
static json_t *loopback_addresses(const char *host)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (strcasecmp(host, "localhost") == 0)
        return json_pack("[s, s]", "127.0.0.1", "::1");
    if (inet_pton(AF_INET, host, &v4) == 1 && ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET)
        return json_pack("[s]", host);
    if (inet_pton(AF_INET6, host, &v6) == 1 && IN6_IS_ADDR_LOOPBACK(&v6))
        return json_pack("[s]", host);
    return NULL;
}

int forward_begin(struct channel *channel, const struct login *login, struct error *err)
{
    const char *host = ssh_message_channel_request_open_destination(channel->opening);
    int port = ssh_message_channel_request_open_destination_port(channel->opening);
    json_t *addresses = loopback_addresses(host);
    if (!addresses)
        return error_refuse(err, "forwarding to %.255s is refused: it reaches only the sandbox's own localhost", host);
    json_t *request = json_pack("{s:s, s:i, s:o}", "op", "connect", "port", port, "addresses", addresses);
    int stream = control_send_to_init(login->control, request, err);
    if (stream < 0)
        return stream;
    channel->output.fd = stream;
    channel->input.fd = fcntl(stream, F_DUPFD_CLOEXEC, 0);
    if (channel->input.fd < 0 || fcntl(stream, F_SETFL, O_NONBLOCK) < 0)
        return error_errno(err, "cannot forward a connection");
    return 0;
}

int forward_continue(struct channel *channel, struct error *err)
{
    unsigned char fault = 0;
    ssize_t n = read(channel->output.fd, &fault, 1);
    if (n < 0 && errno == EAGAIN)
        return 0;
    /* libssh can give a refusal only one reason, "administratively prohibited", so the user needs to hear this one. */
    if (n != 1)
        return error_set(err, -ECONNREFUSED, "nothing in the sandbox listens on port %d of %s",
                         ssh_message_channel_request_open_destination_port(channel->opening),
                         ssh_message_channel_request_open_destination(channel->opening));
    if (fault != 0)
        return error_set(err, -EBUSY,
                         "the sandbox cannot start a process for a forwarding; is it at its --pids-limit?");
    if (!channel_accept(channel, channel->opening))
        return error_set(err, -EIO, "cannot open a channel");
    ssh_message_free(take_ptr(&channel->opening));
    channel->has_started = true;
    return 1;
}
