#include "init/forward.h"

#include <arpa/inet.h>
#include <poll.h>
#include <signal.h>

#include "wire/pump.h"

/* Returns a socket connected to the request's address of this index, or -1. */
static int dial(const json_t *request, size_t index, int type)
{
    const char *text = json_string_value(json_array_get(json_object_get(request, "addresses"), index)) ?: "";
    uint16_t port = htons((uint16_t)json_get_int(request, "port"));
    struct sockaddr_in v4 = { .sin_family = AF_INET, .sin_port = port };
    struct sockaddr_in6 v6 = { .sin6_family = AF_INET6, .sin6_port = port };
    bool is_v4 = inet_pton(AF_INET, text, &v4.sin_addr) == 1;
    if (!is_v4 && inet_pton(AF_INET6, text, &v6.sin6_addr) != 1)
        return -1;
    AUTO_CLOSE int sock = socket(is_v4 ? AF_INET : AF_INET6, type | SOCK_CLOEXEC, 0);
    if (sock < 0)
        return -1;
    int r = is_v4 ? connect(sock, (struct sockaddr *)&v4, sizeof v4) : connect(sock, (struct sockaddr *)&v6, sizeof v6);
    return r < 0 ? -1 : take_fd(&sock);
}

static int dial_any(const json_t *request)
{
    int service = -1;
    for (size_t i = 0; service < 0 && i < json_array_size(json_object_get(request, "addresses")); i++)
        service = dial(request, i, SOCK_STREAM);
    return service;
}

static void forward_tcp(int stream, const json_t *request)
{
    AUTO_CLOSE int service = dial_any(request);
    if (service >= 0)
        pump_run(stream, service);
}

/* Everything is local, so a refusal is known as soon as the datagram is sent. */
static bool deliver(int service, const struct buf *datagram)
{
    int failure = 0;
    return service >= 0 && (send(service, buf_str(datagram), datagram->len, MSG_DONTWAIT) >= 0 || errno == EAGAIN) &&
           getsockopt(service, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){ sizeof failure }) == 0 && failure == 0;
}

static void forward_udp(int stream, const json_t *request, size_t address_count)
{
    AUTO_CLOSE int service = -1;
    AUTO_BUF struct buf datagram = { 0 };
    for (;;) {
        struct pollfd watch[] = { { .fd = stream, .events = POLLIN }, { .fd = service, .events = POLLIN } };
        poll(watch, ARRAY_LEN(watch), -1);
        static char answer[FRAME_CHUNK];
        ssize_t n = watch[1].revents ? recv(service, answer, sizeof answer, MSG_DONTWAIT) : -1;
        if (n >= 0 && frame_send(stream, FRAME_DATAGRAM, (struct slice){ answer, (size_t)n }) < 0)
            return;
        if (!watch[0].revents)
            continue;
        if (frame_receive(stream, &datagram) != FRAME_DATAGRAM)
            return;
        for (size_t i = 0; !deliver(service, &datagram) && i < address_count; i++) {
            close_fd(&service);
            service = dial(request, i, SOCK_DGRAM);
        }
    }
}

void forward_end_at_stop(void)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTERM);
    sigprocmask(SIG_UNBLOCK, &stop, NULL);
}

void forward_serve(int stream, const json_t *request)
{
    forward_end_at_stop();
    size_t address_count = json_array_size(json_object_get(request, "addresses"));
    if (json_get_bool(request, "udp"))
        forward_udp(stream, request, address_count);
    else
        forward_tcp(stream, request);
}

void forward_serve_connect(int stream, const json_t *request)
{
    forward_end_at_stop();
    AUTO_CLOSE int service = dial_any(request);
    if (service >= 0 && write(stream, "", 1) == 1)
        pump_run(stream, service);
}
