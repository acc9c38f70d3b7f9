/* A service that only connects its endpoint with its target. */
#include <poll.h>
#include <sys/socket.h>

#include "wire/datagrams.h"
#include "wire/pump.h"
#include "wire/service_helper.h"

enum {
    MAX_PEERS = 256, /* UDP sockets of the sandbox; a new one displaces the one that has been silent longest */
};

struct peer {
    struct datagram_peer inside;
    int sock;           /* to the target; negative while none takes datagrams */
    uint64_t last_used; /* 0 for a free place */
};

struct datagram_relay {
    const struct service_client *client;
    struct datagram_stream stream;
    struct peer peers[MAX_PEERS];
    uint64_t clock;
};

static void relay_connection(const struct service_client *client)
{
    AUTO_CLOSE int target = -1;
    for (size_t i = 0; target < 0 && i < client->target_count; i++)
        target = service_connect(client->line, i);
    if (target >= 0)
        pump_run(client->stream, target);
}

static struct peer *peer_for(struct datagram_relay *relay, struct datagram_peer inside)
{
    struct peer *oldest = &relay->peers[0];
    TABLE_EACH(peer, relay->peers) {
        if (peer->last_used > 0 && peer->inside.address == inside.address && peer->inside.port == inside.port)
            return peer;
        if (peer->last_used < oldest->last_used)
            oldest = peer;
    }
    close_fd(&oldest->sock);
    oldest->inside = inside;
    return oldest;
}

/* The target is on this host, so a refusal is known as soon as the datagram is sent. */
static bool deliver(int sock, struct slice contents)
{
    if (sock < 0)
        return false;
    if (send(sock, contents.data, contents.len, MSG_DONTWAIT) < 0 && errno != EAGAIN)
        return false;
    int failure = 0;
    return getsockopt(sock, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof failure }) == 0 && failure == 0;
}

static void pass_out(struct datagram_relay *relay, struct datagram datagram)
{
    struct peer *peer = peer_for(relay, datagram.peer);
    peer->last_used = ++relay->clock;
    for (size_t i = 0; !deliver(peer->sock, datagram.contents) && i < relay->client->target_count; i++) {
        close_fd(&peer->sock);
        peer->sock = service_connect(relay->client->line, i);
    }
}

static void pass_in(struct datagram_relay *relay, struct peer *peer)
{
    /* IPv6 carries more than the sandbox's socket could take. With one byte to spare, such a datagram shows. */
    static char contents[DATAGRAM_LIMIT + 1];
    ssize_t n = recv(peer->sock, contents, sizeof contents, MSG_DONTWAIT);
    if (n < 0)
        return;
    peer->last_used = ++relay->clock;
    datagram_stream_add(&relay->stream, (struct datagram){ peer->inside, { contents, (size_t)n } });
}

/* False once the stream has ended. */
static bool relay_some(struct datagram_relay *relay)
{
    struct pollfd watch[MAX_PEERS + 1];
    bool has_room = !datagram_stream_is_full(&relay->stream);
    for (size_t i = 0; i < MAX_PEERS; i++)
        watch[i] = (struct pollfd){ .fd = has_room ? relay->peers[i].sock : -1, .events = POLLIN };
    watch[MAX_PEERS] = (struct pollfd){ .fd = relay->stream.fd, .events = datagram_stream_events(&relay->stream) };
    if (TEMP_FAILURE_RETRY(poll(watch, ARRAY_LEN(watch), -1)) < 0)
        return false;

    for (size_t i = 0; i < MAX_PEERS; i++)
        if (watch[i].revents && !datagram_stream_is_full(&relay->stream))
            pass_in(relay, &relay->peers[i]);
    if (!datagram_stream_move(&relay->stream))
        return false;
    struct datagram datagram;
    int r;
    while ((r = datagram_stream_take(&relay->stream, &datagram)) > 0)
        pass_out(relay, datagram);
    return r == 0;
}

static void relay_datagrams(const struct service_client *client)
{
    struct datagram_relay relay = { .client = client, .stream = { .fd = client->stream } };
    TABLE_EACH(peer, relay.peers)
        peer->sock = -1;
    while (relay_some(&relay)) {
    }
    TABLE_EACH(peer, relay.peers)
        close_fd(&peer->sock);
    datagram_stream_clear(&relay.stream);
}

void service_relay(const struct service_client *client)
{
    if (client->datagrams)
        relay_datagrams(client);
    else
        relay_connection(client);
}
