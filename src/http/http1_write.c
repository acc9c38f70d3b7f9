#include <stdio.h>

#include "http/http1.h"

static void write_field(struct queue *out, struct slice name, struct slice value)
{
    size_t len = name.len + value.len + strlen(": \r\n");
    char *at = mempcpy(queue_reserve(out, len), name.data, name.len);
    at = mempcpy(at, ": ", 2);
    at = mempcpy(at, value.data ?: "", value.len);
    at[0] = '\r';
    at[1] = '\n';
    queue_commit(out, len);
}

static void write_decimal(struct queue *out, uint64_t number)
{
    char digits[20];
    char *end = digits + sizeof digits, *at = end;
    do {
        *--at = (char)('0' + number % 10);
        number /= 10;
    } while (number > 0);
    queue_add(out, (struct slice){ at, (size_t)(end - at) });
}

static void write_fields(struct queue *out, const struct http_fields *fields)
{
    FIELDS_EACH(field, fields)
        write_field(out, field->name, field->value);
}

static void write_framing(struct queue *out, const struct http_head *head, bool chunked)
{
    if (chunked) {
        queue_add_str(out, "Transfer-Encoding: chunked\r\n");
    } else if (head->has_length) {
        queue_add_str(out, "Content-Length: ");
        write_decimal(out, head->length);
        queue_add_str(out, "\r\n");
    }
    if (head->upgrade.len > 0) {
        queue_add_str(out, "Connection: Upgrade\r\n");
        write_field(out, slice_of("Upgrade"), head->upgrade);
    }
}

void http1_write_request(struct queue *out, const struct http_head *head, const char *origin, const char *extra)
{
    queue_add(out, head->method);
    queue_add_str(out, " ");
    if (origin) {
        queue_add_str(out, "http://");
        queue_add_str(out, origin);
    }
    if (!origin || !slice_is(head->path, "*"))
        queue_add(out, head->path);
    queue_add_str(out, " HTTP/1.1\r\n");
    write_field(out, slice_of("Host"), head->authority);
    write_fields(out, &head->fields);
    write_framing(out, head, http1_needs_chunks(head));
    if (head->accepts_trailers)
        queue_add_str(out, "TE: trailers\r\nConnection: TE\r\n");
    queue_add_str(out, extra);
    queue_add_str(out, "\r\n");
}

void http1_write_response(struct queue *out, const struct http_head *head, bool chunked, bool last)
{
    queue_add_str(out, "HTTP/1.1 ");
    write_decimal(out, head->status);
    queue_add_str(out, " ");
    queue_add(out, head->reason);
    queue_add_str(out, "\r\n");
    write_fields(out, &head->fields);
    write_framing(out, head, chunked);
    queue_add_str(out, last ? "Connection: close\r\n\r\n" : "\r\n");
}

void http1_write_body(struct queue *out, struct queue *body, size_t n, bool chunked)
{
    if (n == 0)
        return;
    if (chunked) {
        char line[24];
        (void)snprintf(line, sizeof line, "%zx\r\n", n);
        queue_reserve(out, sizeof line + n);
        queue_add_str(out, line);
    }
    queue_move(out, body, n);
    if (chunked)
        queue_add_str(out, "\r\n");
}

void http1_write_last_chunk(struct queue *out, const struct http_fields *trailers)
{
    queue_add_str(out, "0\r\n");
    write_fields(out, trailers);
    queue_add_str(out, "\r\n");
}
