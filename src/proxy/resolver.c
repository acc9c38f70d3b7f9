#include "proxy/resolver.h"

#include <netinet/in.h>
#include <stdio.h>

#include "base/alloc.h"
#include "proxy/dns_relay.h"
#include "proxy/events.h"
#include "wire/proxy.h"

enum {
    DATAGRAM_BYTES = 1500
};

/* Where a datagram came from, and where it was sent to. */
struct sender {
    int fd;
    struct sockaddr_storage peer;
    socklen_t peer_len;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in6_pktinfo))];
    size_t control_len;
};

/* A datagram whose reply is not ready yet. */
struct pending {
    struct task task;
    struct sender sender;
    struct dns_relay *relay;
};

/* A TCP connection. Its queries are answered in order. */
struct stream {
    struct front base;
    struct dns_relay *relay;
};

static struct names names;
static bool with_ipv6;

void resolver_start(const char *hostname, const json_t *earlier_names)
{
    (void)snprintf(names.hostname, sizeof names.hostname, "%s", hostname);
    names.is_claimed = enforcer_claims_address;
    JSON_EACH(name, earlier_names)
        names_number(&names, json_string_value(name) ?: "");
}

bool resolver_restore(struct host *host)
{
    return names_restore(&names, host);
}

bool resolver_is_own(const struct host *host, struct own_addresses *ret)
{
    return names_is_own(&names, host, ret);
}

/* As dns_answer(). */
static int answer(struct slice message, bool over_tcp, struct buf *reply, struct dns_query *ret)
{
    size_t known = names.list.len;
    int r = dns_answer(&names, with_ipv6, over_tcp, message, reply, ret);
    if (names.list.len > known)
        events_send(json_pack("{s:s, s:s}", "event", "name", "name", ret->host.name));
    if (r == -ENOSPC) {
        struct refusal refusal;
        refusal_set(&refusal, HTTP_UNAVAILABLE, "limit", "the sandbox is over the limit of %d names; restart it",
                    PROXY_MAX_NAMES);
        events_log_refusal(&(struct target){ .host = ret->host }, NULL, &refusal);
    }
    return r;
}

/* The reply must come from the address that the query was redirected to, or NAT will not turn it back. */
static void reply_from_destination(struct msghdr *message)
{
    struct cmsghdr *control = CMSG_FIRSTHDR(message);
    if (control && control->cmsg_level == IPPROTO_IP) {
        struct in_pktinfo info;
        memcpy(&info, CMSG_DATA(control), sizeof info);
        info = (struct in_pktinfo){ .ipi_spec_dst = info.ipi_addr };
        memcpy(CMSG_DATA(control), &info, sizeof info);
    } else if (control) {
        memset(CMSG_DATA(control) + offsetof(struct in6_pktinfo, ipi6_ifindex), 0, sizeof(unsigned));
    }
}

static struct msghdr message_for(struct sender *sender, struct iovec *bytes)
{
    return (struct msghdr){ .msg_name = &sender->peer,
                            .msg_namelen = sender->peer_len,
                            .msg_iov = bytes,
                            .msg_iovlen = 1,
                            .msg_control = sender->control,
                            .msg_controllen = sender->control_len };
}

static void send_datagram(struct sender *sender, struct slice reply)
{
    struct iovec bytes = { (char *)reply.data, reply.len };
    struct msghdr message = message_for(sender, &bytes);
    reply_from_destination(&message);
    sendmsg(sender->fd, &message, 0);
}

static void finish_pending(struct task *task)
{
    struct pending *pending = CONTAINER_OF(task, struct pending, task);
    send_datagram(&pending->sender, dns_relay_reply(pending->relay));
    dns_relay_free(pending->relay);
    task_end(task);
    free(pending);
}

static void on_datagram(uv_poll_t *poll, UNUSED int status, UNUSED int events)
{
    char datagram[DATAGRAM_BYTES];
    struct sender sender = { .fd = -1, .peer_len = sizeof sender.peer, .control_len = sizeof sender.control };
    struct iovec bytes = { datagram, sizeof datagram };
    struct msghdr message = message_for(&sender, &bytes);
    uv_fileno((uv_handle_t *)poll, &sender.fd);
    ssize_t n = recvmsg(sender.fd, &message, 0);
    if (n < 0)
        return;
    sender.peer_len = message.msg_namelen;
    sender.control_len = message.msg_controllen;

    AUTO_BUF struct buf reply = { 0 };
    struct dns_query query;
    if (answer((struct slice){ datagram, (size_t)n }, false, &reply, &query) == -EREMOTE) {
        struct pending *pending = xmalloc(sizeof *pending);
        *pending = (struct pending){ .task.run = finish_pending, .sender = sender };
        pending->relay = dns_relay_start(&query, &pending->task);
    } else if (reply.len > 0) {
        send_datagram(&sender, buf_slice(&reply));
    }
}

void resolver_listen(int fd, bool ipv6)
{
    with_ipv6 |= ipv6;
    setsockopt(fd, ipv6 ? IPPROTO_IPV6 : IPPROTO_IP, ipv6 ? IPV6_RECVPKTINFO : IP_PKTINFO, &(int){ 1 }, sizeof(int));
    uv_poll_t *poll = xmalloc(sizeof *poll);
    uv_poll_init(uv_default_loop(), poll, fd);
    uv_poll_start(poll, UV_READABLE, on_datagram);
}

static void send_framed(struct conn *conn, struct slice reply)
{
    uint16_t prefix = htons((uint16_t)reply.len);
    queue_add(&conn->out, (struct slice){ (const char *)&prefix, sizeof prefix });
    queue_add(&conn->out, reply);
}

/* Returns whether it made progress. */
static bool serve_one(struct stream *stream)
{
    struct conn *conn = stream->base.client->conn;
    if (stream->relay) {
        if (dns_relay_reply(stream->relay).len == 0)
            return false;
        send_framed(conn, dns_relay_reply(stream->relay));
        dns_relay_free(take_ptr(&stream->relay));
        return true;
    }
    struct slice rest = queue_slice(&conn->in), message;
    uint32_t len;
    if (!slice_take_uint(&rest, 2, &len) || !slice_take(&rest, len, &message))
        return false;
    AUTO_BUF struct buf reply = { 0 };
    struct dns_query query;
    if (answer(message, true, &reply, &query) == -EREMOTE)
        stream->relay = dns_relay_start(&query, conn->owner);
    else if (reply.len > 0)
        send_framed(conn, buf_slice(&reply));
    queue_drop(&conn->in, conn->in.len - rest.len);
    return true;
}

static enum front_result run_stream(struct front *base)
{
    struct stream *stream = CONTAINER_OF(base, struct stream, base);
    struct conn *conn = base->client->conn;
    conn_fill(conn);
    while (conn_has_room(conn) && serve_one(stream))
        continue;
    bool more = stream->relay || !conn_has_room(conn);
    conn_flush(conn);
    return conn->write_failed || (conn->ended && !more) ? FRONT_DONE : FRONT_OPEN;
}

static void free_stream(struct front *base)
{
    struct stream *stream = CONTAINER_OF(base, struct stream, base);
    dns_relay_free(stream->relay);
    free(stream);
}

struct front *resolver_front(struct client *client)
{
    struct stream *stream = xmalloc(sizeof *stream);
    *stream = (struct stream){ .base = { .run = run_stream, .free = free_stream, .client = client } };
    return &stream->base;
}
