#include "supervisor/proxy_inside.h"

#include <fcntl.h>
#include <netinet/in.h>

#include "http/bounds.h"

enum {
    ANSWERS_PER_TURN = 16
};

static const char *address_in(const json_t *event, const char *key)
{
    const char *text = json_get_str(event, key);
    return text && strlen(text) < INET6_ADDRSTRLEN ? text : NULL;
}

void proxy_inside_note(json_t *wanted, const json_t *event)
{
    if (json_array_size(wanted) == LIMIT_CONNECTIONS)
        return;
    json_t *forward = json_pack("{s:s, s:I, s:[s*, s*]}", "op", "forward", "port", json_get_int(event, "port"),
                                "addresses", address_in(event, "v4"), address_in(event, "v6"));
    json_array_append_new(wanted, json_pack("{s:I, s:o}", "id", json_get_int(event, "id"), "forward", forward));
}

static int open_stream(struct isolate *isolate, const json_t *forward)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int stream = isolate->backend->connect(isolate, &ignored);
    if (stream < 0)
        return stream;
    int r = fcntl(stream, F_SETFL, O_NONBLOCK) < 0 ? negative_errno() : message_send(stream, forward, NULL);
    return r < 0 ? r : take_fd(&stream);
}

static int answer(const json_t *wish, struct isolate *isolate, struct link *link, struct error *err)
{
    AUTO_JSON json_t *request = json_pack("{s:s, s:I}", "op", "inside", "id", json_get_int(wish, "id"));
    AUTO_FDS struct message_fds stream = { 0 };
    int fd = open_stream(isolate, json_object_get(wish, "forward"));
    if (fd >= 0)
        stream.fd[stream.count++] = fd;
    int r = link_send(link, request, &stream, err);
    return r < 0 ? r : link_receive(link, NULL, err);
}

int proxy_inside_answer(json_t *wanted, struct isolate *isolate, struct link *link, struct error *err)
{
    for (unsigned i = 0; i < ANSWERS_PER_TURN && json_array_size(wanted) > 0; i++) {
        int r = answer(json_array_get(wanted, 0), isolate, link, err);
        json_array_remove(wanted, 0);
        if (r < 0)
            return r;
    }
    return 0;
}
