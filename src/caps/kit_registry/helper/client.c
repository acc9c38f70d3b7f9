#include "caps/kit_registry/helper/client.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/json.h"
#include "linux/disk_reserve.h"

enum {
    PIECE_BYTES = 64 << 10,
    TLS_HANDSHAKE = 22, /* the first byte of a ClientHello */
};

static int fill(struct client *client)
{
    ssize_t n = read(client->fd, queue_reserve(&client->in, PIECE_BYTES), PIECE_BYTES);
    queue_commit(&client->in, n > 0 ? (size_t)n : 0);
    return n > 0 ? 0 : -EPIPE;
}

/* Into `out` if there is one, and else into `file`. */
static int take_body(struct client *client, int file, size_t limit, struct buf *out)
{
    static const char go_on[] = "HTTP/1.1 100 Continue\r\n\r\n";
    if (slice_is_nocase(http_fields_get(&client->head.fields, "expect"), "100-continue"))
        write_all(client->fd, go_on, strlen(go_on));
    for (;;) {
        CLEANUP(queue_clear) struct queue piece = { 0 };
        CLEANUP(http_fields_free) struct http_fields trailers = { 0 };
        int state = http1_read_body(&client->reader, &client->in, false, &piece, &trailers);
        struct slice bytes = queue_slice(&piece);
        if (out)
            buf_add(out, bytes.data, bytes.len);
        /* kitbox-monitor does not see what we write for the sandbox. */
        if (disk_reserve_is_reached("."))
            return -ENOSPC;
        int r = !out ? write_all(file, bytes.data, bytes.len) : out->len > limit ? -EFBIG : 0;
        if (r == 0 && state == -EAGAIN)
            r = fill(client);
        if (r < 0 || state != -EAGAIN)
            return r ?: state;
    }
}

int client_save_body(struct client *client, int file)
{
    return take_body(client, file, 0, NULL);
}

int client_read_body(struct client *client, size_t limit, struct buf *out)
{
    return take_body(client, -1, limit, out);
}

static bool is_last(const struct client *client)
{
    return client->head.last || client->reader.state != HTTP1_DONE;
}

/* Returns 1 when the body is to follow. */
static int send_head(struct client *client, unsigned status, uint64_t length)
{
    AUTO_FREE char *head =
        xasprintf("HTTP/1.1 %u \r\nDocker-Distribution-API-Version: registry/2.0\r\n"
                  "Content-Length: %" PRIu64 "\r\n%s%s\r\n",
                  status, length, is_last(client) ? "Connection: close\r\n" : "", buf_str(&client->headers));
    return write_all(client->fd, head, strlen(head)) ?: !slice_is(client->head.method, "HEAD");
}

int client_reply(struct client *client, unsigned status, struct slice body)
{
    int r = send_head(client, status, body.len);
    return r <= 0 ? r : write_all(client->fd, body.data, body.len);
}

int client_reply_file(struct client *client, int file)
{
    struct stat status;
    int r = fstat(file, &status) < 0 ? negative_errno() : send_head(client, HTTP_OK, (uint64_t)status.st_size);
    static char piece[PIECE_BYTES];
    while (r > 0) {
        ssize_t n = read(file, piece, sizeof piece);
        r = n < 0 ? negative_errno() : write_all(client->fd, piece, (size_t)n) ?: n > 0;
    }
    return r;
}

int client_reply_error(struct client *client, unsigned status, const char *code, const char *message)
{
    AUTO_JSON json_t *errors = json_pack("{s:[{s:s, s:s}]}", "errors", "code", code, "message", message);
    AUTO_FREE char *text = json_canonical(errors);
    buf_add_str(&client->headers, "Content-Type: application/json\r\n");
    return client_reply(client, status, slice_of(text));
}

int client_reply_failure(struct client *client, int code)
{
    if (code == -ENOSPC)
        return client_reply_error(client, HTTP_FAILED, "UNKNOWN",
                                  "the host's disk has no room left but its reserve; make room there");
    return client_reply_error(client, HTTP_FAILED, "UNKNOWN", strerror(-code));
}

/* Clients try TLS first, and would wait for their own timeout while we waited for the end of a line. */
static int read_head(struct client *client)
{
    int r;
    while ((r = http1_read_request(&client->reader, &client->in, &client->head)) == -EAGAIN) {
        if (fill(client) < 0)
            return -EPIPE;
        if (queue_slice(&client->in).data[0] == TLS_HANDSHAKE)
            return -EBADMSG;
    }
    return r;
}

void client_serve(int fd, int (*answer)(struct client *client))
{
    struct client client = { .fd = fd };
    for (bool open = true; open;) {
        int r = read_head(&client);
        if (r < 0 && r != -EPIPE)
            client_reply_error(&client, HTTP_BAD_REQUEST, "UNSUPPORTED", client.reader.problem ?: "a bad request");
        open = r == 0 && answer(&client) >= 0 && !is_last(&client);
        http_head_free(&client.head);
        buf_consume(&client.headers, client.headers.len);
    }
    queue_clear(&client.in);
    buf_free(&client.headers);
}
