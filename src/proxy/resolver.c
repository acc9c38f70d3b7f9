#include "proxy/resolver.h"

#include <netinet/in.h>

#include "base/alloc.h"
#include "proxy/dns.h"
#include "proxy/events.h"
#include "proxy/protocol.h"

enum {
    DATAGRAM_BYTES = 1500
};

static struct names names;
static bool with_ipv6;

void resolver_start(const json_t *earlier_names)
{
    JSON_EACH(name, earlier_names)
        names_number(&names, json_string_value(name) ?: "");
}

bool resolver_restore(struct host *host)
{
    return names_restore(&names, host);
}

static bool answer(struct slice query, struct buf *reply)
{
    struct target target = { 0 };
    size_t known = names.list.len;
    int r = dns_answer(&names, with_ipv6, query, reply, &target.host);
    if (names.list.len > known)
        events_send(json_pack("{s:s, s:s}", "event", "name", "name", target.host.name));
    if (r == -ENOSPC) {
        struct refusal refusal;
        refusal_set(&refusal, HTTP_UNAVAILABLE, "limit", "the sandbox is over the limit of %d names; restart it",
                    PROXY_MAX_NAMES);
        events_log_refusal(&target, NULL, &refusal);
    }
    return r != -EBADMSG;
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

static void on_datagram(uv_poll_t *poll, UNUSED int status, UNUSED int events)
{
    char query[DATAGRAM_BYTES];
    union {
        struct cmsghdr aligned;
        char bytes[CMSG_SPACE(sizeof(struct in6_pktinfo))];
    } control;
    struct sockaddr_storage peer;
    struct iovec iov = { query, sizeof query };
    struct msghdr message = { .msg_name = &peer,
                              .msg_namelen = sizeof peer,
                              .msg_iov = &iov,
                              .msg_iovlen = 1,
                              .msg_control = &control,
                              .msg_controllen = sizeof control };
    int fd = -1;
    uv_fileno((uv_handle_t *)poll, &fd);
    ssize_t n = recvmsg(fd, &message, 0);

    AUTO_BUF struct buf reply = { 0 };
    if (n < 0 || !answer((struct slice){ query, (size_t)n }, &reply))
        return;
    iov = (struct iovec){ reply.data, reply.len };
    reply_from_destination(&message);
    sendmsg(fd, &message, 0);
}

void resolver_listen(int fd, bool ipv6)
{
    with_ipv6 |= ipv6;
    setsockopt(fd, ipv6 ? IPPROTO_IPV6 : IPPROTO_IP, ipv6 ? IPV6_RECVPKTINFO : IP_PKTINFO, &(int){ 1 }, sizeof(int));
    uv_poll_t *poll = xmalloc(sizeof *poll);
    uv_poll_init(uv_default_loop(), poll, fd);
    uv_poll_start(poll, UV_READABLE, on_datagram);
}

void resolver_serve(struct conn *conn)
{
    while (conn_has_room(conn)) {
        struct slice rest = queue_slice(&conn->in), query;
        uint32_t len;
        if (!slice_take_uint(&rest, 2, &len) || !slice_take(&rest, len, &query))
            return;
        AUTO_BUF struct buf reply = { 0 };
        if (answer(query, &reply)) {
            uint16_t prefix = htons((uint16_t)reply.len);
            queue_add(&conn->out, (struct slice){ (const char *)&prefix, sizeof prefix });
            queue_add(&conn->out, buf_slice(&reply));
        }
        queue_drop(&conn->in, conn->in.len - rest.len);
    }
}
