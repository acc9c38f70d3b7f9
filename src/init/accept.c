#include "init/accept.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/stat.h>

#include "base/message.h"
#include "init/forward.h"
#include "init/listeners.h"
#include "init/shared_socket.h"
#include "wire/datagrams.h"
#include "wire/pump.h"

static int listen_on_port(uint16_t port, bool udp)
{
    AUTO_CLOSE int sock = socket(AF_INET, (udp ? SOCK_DGRAM : SOCK_STREAM) | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (sock < 0)
        return negative_errno();
    /* The connections of an earlier listener may linger. For UDP, the option would let others share the port. */
    if (!udp)
        setsockopt(sock, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
    struct sockaddr_in address = { AF_INET, htons(port), { htonl(INADDR_LOOPBACK) } };
    if (bind(sock, (struct sockaddr *)&address, sizeof address) < 0)
        return negative_errno();
    if (!udp && listen(sock, SOMAXCONN) < 0)
        return negative_errno();
    return take_fd(&sock);
}

static int open_endpoint(const json_t *request)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int listener = -1;
    if (json_get_str(request, "path"))
        listener = shared_socket_listen(request, &ignored);
    else
        listener = listen_on_port((uint16_t)json_get_int(request, "port"), json_get_bool(request, "udp"));
    if (listener < 0)
        return listener;
    int r = listeners_leave(json_get_int(request, "listener"), listener);
    return r < 0 ? r : take_fd(&listener);
}

void accept_serve_endpoint(int stream, const json_t *request)
{
    forward_end_at_stop();
    AUTO_CLOSE int listener = open_endpoint(request);
    listeners_drop();
    const char *path = json_get_str(request, "path");
    struct stat ours, now;
    bool has_file = listener >= 0 && path && lstat(path, &ours) == 0;

    uint8_t failure = listener < 0 ? (uint8_t)-listener : 0;
    if (write(stream, &failure, 1) == 1 && listener >= 0)
        poll(&(struct pollfd){ .fd = stream, .events = POLLIN }, 1, -1);
    /* By now, the path may be that of a later endpoint. */
    if (has_file && lstat(path, &now) == 0 && now.st_ino == ours.st_ino)
        unlink(path);
}

static int open_shared_socket(const json_t *request, struct error *err)
{
    AUTO_CLOSE int listener = shared_socket_listen(request, err);
    if (listener < 0)
        return listener;
    int r = listeners_leave(json_get_int(request, "listener"), listener);
    return r < 0 ? error_code(err, r, "cannot listen in the sandbox") : take_fd(&listener);
}

void accept_serve_listen(int stream, const json_t *request)
{
    forward_end_at_stop();
    AUTO_ERROR struct error err = { 0 };
    AUTO_CLOSE int listener = open_shared_socket(request, &err);
    listeners_drop();
    if (message_send_result(stream, listener, &err) < 0 || listener < 0)
        return;

    struct pollfd watch[] = { { .fd = stream, .events = POLLIN },
                              { .fd = json_get_bool(request, "datagram") ? listener : -1, .events = POLLIN } };
    while (poll(watch, ARRAY_LEN(watch), -1) > 0) {
        if (watch[0].revents && read(stream, &(char){ 0 }, 1) != 1)
            return;
        if (watch[0].revents)
            shared_socket_graft(request, &err);
        if (watch[1].revents)
            shared_socket_pass_datagram(listener, stream);
    }
}

/* Waits for a client or a datagram. False once the host has hung up. */
static bool await_arrival(int stream, int listener)
{
    struct pollfd watch[] = { { .fd = stream, .events = POLLIN }, { .fd = listener, .events = POLLIN } };
    return poll(watch, ARRAY_LEN(watch), -1) > 0 && !watch[0].revents;
}

static void pass_to_host(int sock, struct datagram_stream *host)
{
    static char contents[DATAGRAM_LIMIT];
    struct sockaddr_in from = { 0 };
    ssize_t n = recvfrom(sock, contents, sizeof contents, 0, (struct sockaddr *)&from, &(socklen_t){ sizeof from });
    if (n < 0)
        return;
    struct datagram_peer peer = { ntohl(from.sin_addr.s_addr), ntohs(from.sin_port) };
    datagram_stream_add(host, (struct datagram){ peer, { contents, (size_t)n } });
}

/* False for anything but datagrams. */
static bool pass_from_host(struct datagram_stream *host, int sock)
{
    struct datagram datagram;
    int r;
    while ((r = datagram_stream_take(host, &datagram)) > 0) {
        struct sockaddr_in to = { AF_INET, htons(datagram.peer.port), { htonl(datagram.peer.address) } };
        struct iovec contents = { (char *)datagram.contents.data, datagram.contents.len };
        /* Under ns, each sendto() with an address would wait for kitbox-broker. */
        sendmsg(sock,
                &(struct msghdr){ .msg_name = &to, .msg_namelen = sizeof to, .msg_iov = &contents, .msg_iovlen = 1 },
                0);
    }
    return r == 0;
}

static void serve_datagrams(int stream, int sock)
{
    if (!await_arrival(stream, sock) || write(stream, "", 1) != 1)
        return;
    CLEANUP(datagram_stream_clear) struct datagram_stream host = { .fd = stream };
    do {
        struct pollfd watch[] = { { .fd = stream, .events = datagram_stream_events(&host) },
                                  { .fd = datagram_stream_is_full(&host) ? -1 : sock, .events = POLLIN } };
        poll(watch, ARRAY_LEN(watch), -1);
        if (watch[1].revents)
            pass_to_host(sock, &host);
    } while (datagram_stream_move(&host) && pass_from_host(&host, sock));
}

void accept_serve(int stream, const json_t *request)
{
    forward_end_at_stop();
    AUTO_CLOSE int listener = listeners_take(json_get_int(request, "listener"));
    listeners_drop();
    if (listener < 0)
        return;
    if (json_get_bool(request, "udp")) {
        serve_datagrams(stream, listener);
        return;
    }
    AUTO_CLOSE int client = -1;
    while (client < 0 && await_arrival(stream, listener))
        client = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    /* A connection may outlast its endpoint, and must not keep the port. */
    close_fd(&listener);
    if (client >= 0 && write(stream, "", 1) == 1)
        pump_run(stream, client);
}
