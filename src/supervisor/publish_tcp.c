#include <netinet/tcp.h>

#include "base/alloc.h"
#include "supervisor/publish.h"
#include "wire/pump.h"

struct connection {
    uv_poll_t watch[2];
    unsigned open_watches;
    const struct publication *publication;
    size_t slot;
    struct pump pump;
};

static struct connection *connections[PUBLISH_MAX_CONNECTIONS];

static void on_closed(uv_handle_t *watch)
{
    struct connection *connection = watch->data;
    if (--connection->open_watches == 0)
        free(connection);
}

static void finish(struct connection *connection)
{
    connections[connection->slot] = NULL;
    for (unsigned side = 0; side < connection->open_watches; side++)
        uv_close((uv_handle_t *)&connection->watch[side], on_closed);
    TABLE_EACH(fd, connection->pump.fd)
        close_fd(fd);
    if (connection->open_watches == 0)
        free(connection);
}

static void on_ready(uv_poll_t *watch, UNUSED int status, UNUSED int events)
{
    struct connection *connection = watch->data;
    if (!pump_move(&connection->pump)) {
        finish(connection);
        return;
    }
    for (int side = 0; side < 2; side++)
        uv_poll_start(&connection->watch[side],
                      (pump_wants_input(&connection->pump, side) ? UV_READABLE : 0) |
                          (pump_has_output(&connection->pump, side) ? UV_WRITABLE : 0),
                      on_ready);
}

/* Returns -1 if there is none. */
static ssize_t find_free_slot(void)
{
    for (size_t slot = 0; slot < ARRAY_LEN(connections); slot++)
        if (!connections[slot])
            return (ssize_t)slot;
    static bool reported;
    if (!reported)
        notice("connections to published ports and shared sockets past the limit of %d at once are closed",
               PUBLISH_MAX_CONNECTIONS);
    reported = true;
    return -1;
}

void publish_tcp_join(uv_loop_t *loop, const struct publication *publication, int first, int second)
{
    ssize_t slot = find_free_slot();
    if (slot < 0) {
        close(first);
        close(second);
        return;
    }
    struct connection *connection = connections[slot] = xcalloc(1, sizeof *connection);
    connection->publication = publication;
    connection->slot = (size_t)slot;
    connection->pump.fd[0] = first;
    connection->pump.fd[1] = second;
    for (int side = 0; side < 2; side++) {
        if (uv_poll_init(loop, &connection->watch[side], connection->pump.fd[side]) < 0) {
            finish(connection);
            return;
        }
        connection->watch[side].data = connection;
        connection->open_watches++;
    }
    on_ready(&connection->watch[0], 0, 0);
}

void publish_tcp_accept(struct publication *publication)
{
    AUTO_CLOSE int client = accept4(publication->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    int stream = client < 0 || find_free_slot() < 0 ? -1 : publish_open_stream(publication);
    if (stream < 0)
        return;
    setsockopt(client, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
    /* A client that vanishes must give its place back. */
    setsockopt(client, SOL_SOCKET, SO_KEEPALIVE, &(int){ 1 }, sizeof(int));
    publish_tcp_join(publication->supervisor->loop, publication, take_fd(&client), stream);
}

void publish_tcp_drop(const struct publication *publication)
{
    TABLE_EACH(slot, connections)
        if (*slot && (*slot)->publication == publication)
            finish(*slot);
}
