#include "base/alloc.h"
#include "supervisor/publish.h"
#include "wire/init.h"

enum {
    BACKLOG_LIMIT = 256 << 10, /* bytes that wait for init, for each client; more datagrams are dropped */
};

/* Where a datagram came from, and the address of ours that it came to, which the answer must come from. */
struct route {
    struct sockaddr_in6 peer;
    socklen_t peer_len;
    size_t control_len;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

struct client {
    uv_poll_t watch;
    const struct publication *publication;
    size_t slot;
    int stream;
    struct route route;
    uint64_t last_heard;
    struct buf to_init, from_init;
};

static struct client *clients[PUBLISH_MAX_UDP_CLIENTS];

static void on_closed(uv_handle_t *watch)
{
    struct client *client = watch->data;
    buf_free(&client->to_init);
    buf_free(&client->from_init);
    free(client);
}

static void finish(struct client *client)
{
    clients[client->slot] = NULL;
    uv_close((uv_handle_t *)&client->watch, on_closed);
    close_fd(&client->stream);
}

static struct msghdr header_for(struct route *route, struct iovec *data)
{
    return (struct msghdr){ .msg_name = &route->peer,
                            .msg_namelen = route->peer_len,
                            .msg_iov = data,
                            .msg_iovlen = 1,
                            .msg_control = route->control,
                            .msg_controllen = route->control_len };
}

/* False when the stream has ended, or init has sent something else than datagrams. */
static bool pass_answers(struct client *client)
{
    ssize_t n = recv(client->stream, buf_reserve(&client->from_init, FRAME_CHUNK), FRAME_CHUNK, 0);
    if (n <= 0)
        return n < 0 && errno == EAGAIN;
    buf_commit(&client->from_init, (size_t)n);
    struct slice rest = buf_slice(&client->from_init), datagram;
    for (int r; (r = frame_take_datagram(&rest, &datagram)) != 0;) {
        if (r < 0)
            return false;
        struct iovec data = { (char *)datagram.data, datagram.len };
        struct msghdr header = header_for(&client->route, &data);
        sendmsg(client->publication->fd, &header, 0);
    }
    buf_consume(&client->from_init, client->from_init.len - rest.len);
    return true;
}

static void on_ready(uv_poll_t *watch, int status, int events)
{
    struct client *client = watch->data;
    ssize_t n = client->to_init.len ? send(client->stream, client->to_init.data, client->to_init.len, MSG_NOSIGNAL) : 0;
    if (status < 0 || (n < 0 && errno != EAGAIN) || ((events & UV_READABLE) && !pass_answers(client))) {
        finish(client);
        return;
    }
    buf_consume(&client->to_init, (size_t)MAX(n, 0));
    uv_poll_start(watch, UV_READABLE | (client->to_init.len ? UV_WRITABLE : 0), on_ready);
}

static struct client *client_for(const struct publication *publication, const struct route *route)
{
    size_t slot = 0;
    for (size_t i = 0; i < ARRAY_LEN(clients); i++) {
        struct client *known = clients[i];
        if (known && known->publication == publication &&
            memcmp(&known->route.peer, &route->peer, route->peer_len) == 0)
            return known;
        if (clients[slot] && (!known || known->last_heard < clients[slot]->last_heard))
            slot = i;
    }
    if (clients[slot])
        finish(clients[slot]);

    AUTO_FREE struct client *client = xcalloc(1, sizeof *client);
    AUTO_CLOSE int stream = publish_open_stream(publication);
    if (stream < 0 || uv_poll_init(publication->supervisor->loop, &client->watch, stream) < 0)
        return NULL;
    client->watch.data = client;
    client->publication = publication;
    client->slot = slot;
    client->stream = take_fd(&stream);
    return clients[slot] = take_ptr(&client);
}

void publish_udp_receive(struct publication *publication)
{
    static char datagram[UINT16_MAX];
    static uint64_t sequence;
    struct route route = { .peer_len = sizeof route.peer, .control_len = sizeof route.control };
    struct iovec data = { datagram, sizeof datagram };
    struct msghdr header = header_for(&route, &data);
    ssize_t n = recvmsg(publication->fd, &header, 0);
    route.peer_len = header.msg_namelen;
    route.control_len = header.msg_controllen;
    struct client *client = n < 0 ? NULL : client_for(publication, &route);
    if (!client)
        return;
    client->route = route;
    client->last_heard = ++sequence;
    if (client->to_init.len < BACKLOG_LIMIT) {
        uint32_t frame = htonl((uint32_t)FRAME_DATAGRAM << 24 | (uint32_t)n);
        buf_add(&client->to_init, &frame, sizeof frame);
        buf_add(&client->to_init, datagram, (size_t)n);
    }
    on_ready(&client->watch, 0, 0);
}

void publish_udp_drop(const struct publication *publication)
{
    TABLE_EACH(slot, clients)
        if (*slot && (*slot)->publication == publication)
            finish(*slot);
}
