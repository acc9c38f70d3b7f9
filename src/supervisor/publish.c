#include "supervisor/publish.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/message.h"
#include "caps/ports.h"
#include "store/paths.h"

static struct publication *publications;

int publish_open_stream(const struct publication *publication)
{
    AUTO_ERROR struct error ignored = { 0 };
    struct isolate *isolate = publication->supervisor->isolate;
    AUTO_CLOSE int stream = isolate->backend->connect(isolate, &ignored);
    if (stream < 0)
        return stream;
    int r =
        fcntl(stream, F_SETFL, O_NONBLOCK) < 0 ? negative_errno() : message_send(stream, publication->request, NULL);
    return r < 0 ? r : take_fd(&stream);
}

static bool is_udp(const json_t *port)
{
    return streq(json_get_str(port, "protocol"), "udp");
}

/* A service that listens on loopback alone expects local clients alone, and gets no others. */
static json_t *forward_request(const json_t *port)
{
    const char *family = json_get_str(port, "family"), *ip = json_get_text(port, "hostIp");
    bool v4 = !streq(family, "ipv6"), v6 = !streq(family, "ipv4"), local = after_prefix(ip, "127.") || streq(ip, "::1");
    return json_pack("{s:s, s:I, s:b, s:[s*, s*, s*, s*]}", "op", "forward", "port", json_get_int(port, "sandboxPort"),
                     "udp", is_udp(port), "addresses", v4 && local ? "127.0.0.1" : NULL, v6 && local ? "::1" : NULL,
                     v4 ? NET_SANDBOX_V4 : NULL, v6 ? NET_SANDBOX_V6 : NULL);
}

static int bind_port(const json_t *port, uint16_t number, uint16_t *ret_bound)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address;
    const char *ip = json_get_text(port, "hostIp");
    bool v6 = strchr(ip, ':'), udp = is_udp(port);
    if ((v6 ? uv_ip6_addr(ip, number, &address.v6) : uv_ip4_addr(ip, number, &address.v4)) < 0)
        return -EINVAL;
    AUTO_CLOSE int sock =
        socket(address.any.sa_family, (udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (sock < 0)
        return negative_errno();
    const int on = 1;
    if (v6)
        setsockopt(sock, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof on);
    if (udp)
        setsockopt(sock, v6 ? IPPROTO_IPV6 : IPPROTO_IP, v6 ? IPV6_RECVPKTINFO : IP_PKTINFO, &on, sizeof on);
    else
        setsockopt(sock, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    socklen_t len = v6 ? sizeof address.v6 : sizeof address.v4;
    if (bind(sock, &address.any, len) < 0 || (!udp && listen(sock, SOMAXCONN) < 0) ||
        getsockname(sock, &address.any, &len) < 0)
        return negative_errno();
    *ret_bound = ntohs(v6 ? address.v6.sin6_port : address.v4.sin_port);
    return take_fd(&sock);
}

static void on_readable(uv_poll_t *watch, UNUSED int status, UNUSED int events)
{
    struct publication *publication = watch->data;
    if (is_udp(publication->port))
        publish_udp_receive(publication);
    else
        publish_tcp_accept(publication);
}

static int add(struct supervisor *supervisor, const json_t *port, uint16_t number, struct error *err)
{
    AUTO_FREE struct publication *publication = xcalloc(1, sizeof *publication);
    AUTO_CLOSE int fd = bind_port(port, number, &publication->bound);
    int r = fd < 0 ? fd : uv_poll_init(supervisor->loop, &publication->watch, fd);
    if (r < 0) {
        AUTO_FREE char *outside = ports_host_text(port), *inside = ports_sandbox_text(port);
        return error_set(err, r, "cannot publish %s on %s: %s; choose another host port", inside, outside,
                         strerror(-r));
    }
    publication->supervisor = supervisor;
    publication->fd = take_fd(&fd);
    publication->port = json_deep_copy(port);
    publication->request = forward_request(port);
    publication->next = publications;
    publication->watch.data = publication;
    uv_poll_start(&publication->watch, UV_READABLE, on_readable);
    publications = take_ptr(&publication);
    return 0;
}

static void on_closed(uv_handle_t *watch)
{
    free(watch->data);
}

static bool has(const json_t *ports, const json_t *port)
{
    JSON_EACH(other, ports)
        if (json_equal(other, port))
            return true;
    return false;
}

static void keep_only(const json_t *ports)
{
    for (struct publication **link = &publications, *publication; (publication = *link);) {
        if (has(ports, publication->port)) {
            link = &publication->next;
            continue;
        }
        *link = publication->next;
        publish_tcp_drop(publication);
        publish_udp_drop(publication);
        uv_close((uv_handle_t *)&publication->watch, on_closed);
        close(publication->fd);
        json_decref(publication->port);
        json_decref(publication->request);
    }
}

static const struct publication *find(const json_t *port)
{
    const struct publication *publication = publications;
    while (publication && !json_equal(publication->port, port))
        publication = publication->next;
    return publication;
}

/* The ports with their real numbers. */
static json_t *as_bound(const json_t *ports)
{
    json_t *list = json_deep_copy(ports);
    JSON_EACH(port, list) {
        const struct publication *publication = find(port);
        json_object_set_new(port, "hostPort", json_integer(publication ? publication->bound : 0));
    }
    return list;
}

/* `numbers` is `ports`, or what they were bound as. */
static int reconcile(struct supervisor *supervisor, const json_t *ports, const json_t *numbers, struct error *err)
{
    keep_only(ports);
    int r = 0;
    JSON_EACH(port, ports)
        if (r == 0 && !find(port))
            r = add(supervisor, port, (uint16_t)json_get_int(json_array_get(numbers, port_index), "hostPort"), err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *bound = as_bound(ports);
    AUTO_FREE char *text = json_canonical(bound);
    r = replace_file_at(supervisor->dir, PORTS_FILE, slice_of(text), 0600, false);
    return r < 0 ? error_code(err, r, "cannot note the published ports") : 0;
}

int publish_apply(struct supervisor *supervisor, const json_t *wanted, struct error *err)
{
    static json_t *applied;
    if (!applied && json_array_size(wanted) == 0)
        return 0;
    if (json_array_size(wanted) > PORTS_LIMIT)
        return error_set(err, -E2BIG, "more published ports than the limit of %d", PORTS_LIMIT);
    applied = applied ?: json_array();
    AUTO_JSON json_t *before = as_bound(applied);
    int r = reconcile(supervisor, wanted, wanted, err);
    AUTO_ERROR struct error later = { 0 };
    if (r == 0) {
        json_decref(applied);
        applied = json_deep_copy(wanted);
    } else if (reconcile(supervisor, applied, before, &later) < 0) {
        error_print(&later);
    }
    return r;
}
