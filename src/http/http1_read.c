#include <ctype.h>

#include "http/bounds.h"
#include "http/http1.h"

enum {
    STATUS_DIGITS = 3,
    STATUS_MAX = 999,
    CHUNK_SIZE_BITS = 60,
};

static int malformed(struct http1_reader *reader, const char *problem)
{
    reader->problem = problem;
    return -EBADMSG;
}

static int too_large(struct http1_reader *reader, const char *problem)
{
    reader->problem = problem;
    return -E2BIG;
}

/* Copies the lines up to the first empty one into `fields`' memory. No byte is searched twice. */
static int take_section(struct http1_reader *reader, struct queue *in, struct http_fields *fields, struct slice *ret)
{
    struct slice all = queue_slice(in);
    size_t len = MIN(all.len, LIMIT_HEAD_BYTES);
    for (const char *lf; (lf = memchr(all.data + reader->scanned, '\n', len - reader->scanned));) {
        size_t at = (size_t)(lf - all.data);
        reader->scanned = at + 1;
        if (at > 0 && all.data[at - 1] == '\r')
            at--;
        if (at == 0 || all.data[at - 1] == '\n') {
            *ret = http_fields_keep(fields, (struct slice){ all.data, reader->scanned });
            queue_drop(in, reader->scanned);
            reader->scanned = 0;
            return 0;
        }
    }
    reader->scanned = len;
    return len < LIMIT_HEAD_BYTES ? -EAGAIN : too_large(reader, "its headers are over the limit of 64 KiB");
}

/* Origins, unlike the sandbox, may end a line with a bare LF. */
static int take_line(struct http1_reader *reader, struct slice *section, bool strict, struct slice *ret)
{
    *ret = (struct slice){ "", 0 };
    slice_take_field(section, '\n', ret);
    if (ret->len > 0 && ret->data[ret->len - 1] == '\r')
        ret->len--;
    else if (strict)
        return malformed(reader, "a line does not end with CR LF");
    return 0;
}

static int parse_fields(struct http1_reader *reader, struct slice section, bool strict, struct http_fields *fields)
{
    for (;;) {
        struct slice line, name;
        int r = take_line(reader, &section, strict, &line);
        if (r < 0 || line.len == 0)
            return r;
        if (!memchr(line.data, ':', line.len) || !slice_take_field(&line, ':', &name) || !http_is_token(name))
            return malformed(reader, "a header is folded or has a malformed name");
        if (!http_is_field_value(line))
            return malformed(reader, "a header holds a control character");
        if (fields->count == LIMIT_FIELDS)
            return too_large(reader, "it is over the limit of 256 headers");
        http_fields_add(fields, name, line.len > 0 ? slice_trim(line) : (struct slice){ "", 0 });
    }
}

static bool take_version(struct slice *in, struct http_head *head)
{
    head->http10 = slice_take_prefix(in, "HTTP/1.0");
    head->last = head->http10;
    return head->http10 || slice_take_prefix(in, "HTTP/1.1");
}

/* RFC 9112 section 3.2. */
static bool parse_target(struct slice target, struct http_head *head)
{
    if (slice_is(head->method, "CONNECT")) {
        head->authority = target;
        return true;
    }
    if (target.data[0] == '/' || slice_is(target, "*")) {
        head->path = target;
        return true;
    }
    if (!slice_take_field(&target, ':', &head->scheme) || !slice_take_prefix(&target, "//"))
        return false;
    size_t len = 0;
    while (len < target.len && target.data[len] != '/' && target.data[len] != '?')
        len++;
    slice_take(&target, len, &head->authority);

    struct queue path = { 0 };
    queue_add_str(&path, target.len > 0 && target.data[0] == '/' ? "" : "/");
    queue_add(&path, target);
    head->path = http_fields_keep(&head->fields, queue_slice(&path));
    queue_clear(&path);
    return head->scheme.len > 0 && len > 0;
}

static int finish_head(struct http1_reader *reader, struct slice section, bool strict, struct http_head *head)
{
    int r = parse_fields(reader, section, strict, &head->fields);
    if (r < 0)
        return r;
    const char *problem = http_head_take_hop_fields(head);
    if (problem)
        return malformed(reader, problem);
    reader->left = head->length;
    if (head->chunked)
        reader->state = HTTP1_CHUNK_SIZE;
    else
        reader->state = head->length > 0 ? HTTP1_COUNTED : HTTP1_DONE;
    return 0;
}

int http1_read_request(struct http1_reader *reader, struct queue *in, struct http_head *head)
{
    struct slice section, line, target;
    /* Old clients send an empty line after a body (RFC 9112 section 2.2). */
    for (section = queue_slice(in); slice_take_prefix(&section, "\r\n"); section = queue_slice(in)) {
        queue_drop(in, 2);
        reader->scanned = 0;
    }
    int r = take_section(reader, in, &head->fields, &section);
    if (r < 0)
        return r;
    r = take_line(reader, &section, true, &line);
    if (r < 0)
        return r;

    struct slice method;
    if (!slice_take_field(&line, ' ', &method) || !http_is_token(method) || !slice_take_field(&line, ' ', &target) ||
        !http_is_target(target) || !take_version(&line, head) || line.len > 0)
        return malformed(reader, "its first line is not \"METHOD TARGET HTTP/1.1\"");
    head->method = method;
    if (!parse_target(target, head))
        return malformed(reader, "its target is neither a path nor a URL");
    r = finish_head(reader, section, true, head);
    if (r < 0)
        return r;
    if (head->authority.len == 0 && !head->http10)
        return malformed(reader, "it has no Host header");
    head->has_body = reader->state != HTTP1_DONE;
    return 0;
}

static bool parse_status_line(struct slice line, struct http_head *head)
{
    if (!take_version(&line, head) || !slice_take_prefix(&line, " "))
        return false;
    struct slice digits;
    uint64_t status;
    if (!slice_take(&line, STATUS_DIGITS, &digits) || !slice_to_uint(digits, STATUS_MAX, &status) ||
        status < HTTP_CONTINUE)
        return false;
    /* Some origins leave out the space before an empty reason. */
    if (line.len > 0 && !slice_take_prefix(&line, " "))
        return false;
    if (!http_is_field_value(line))
        return false;
    head->status = (unsigned)status;
    head->reason = line;
    return true;
}

int http1_read_response(struct http1_reader *reader, struct queue *in, struct slice method, struct http_head *head)
{
    struct slice section, line;
    int r = take_section(reader, in, &head->fields, &section);
    if (r < 0)
        return r;
    r = take_line(reader, &section, false, &line);
    if (r < 0)
        return r;
    if (!parse_status_line(line, head))
        return malformed(reader, "its first line is not an HTTP/1.1 status line");
    r = finish_head(reader, section, false, head);
    if (r < 0)
        return r;

    if (!http_response_has_body(method, head->status)) {
        reader->state = HTTP1_DONE;
    } else if (!head->chunked && !head->has_length) {
        reader->state = HTTP1_UNTIL_CLOSE;
        head->last = true;
    }
    head->has_body = reader->state != HTTP1_DONE;
    return 0;
}

static int read_chunk_size(struct http1_reader *reader, struct queue *in)
{
    struct slice rest = queue_slice(in), line;
    if (!memchr(rest.data, '\n', MIN(rest.len, LIMIT_CHUNK_LINE_BYTES))) {
        if (rest.len < LIMIT_CHUNK_LINE_BYTES)
            return -EAGAIN;
        return too_large(reader, "a chunk's first line is over the limit of 4 KiB");
    }
    int r = take_line(reader, &rest, true, &line);
    if (r < 0)
        return r;

    uint64_t size = 0;
    size_t digits = 0;
    for (; digits < line.len && isxdigit((unsigned char)line.data[digits]); digits++) {
        int c = tolower((unsigned char)line.data[digits]);
        size = size * 16 + (uint64_t)(isdigit(c) ? c - '0' : c - 'a' + 10);
        if (size >> CHUNK_SIZE_BITS)
            return malformed(reader, "a chunk's size is too large");
    }
    struct slice extension = slice_trim((struct slice){ line.data + digits, line.len - digits });
    if (digits == 0 || !http_is_field_value(line) || (extension.len > 0 && extension.data[0] != ';'))
        return malformed(reader, "a chunk's size is malformed");

    queue_drop(in, in->len - rest.len);
    reader->left = size;
    reader->state = size > 0 ? HTTP1_CHUNK_DATA : HTTP1_TRAILERS;
    return 0;
}

static int read_counted(struct http1_reader *reader, struct queue *in, struct queue *body, enum http1_state next)
{
    size_t n = MIN(reader->left, in->len);
    queue_move(body, in, n);
    reader->left -= n;
    if (reader->left > 0)
        return -EAGAIN;
    reader->state = next;
    return 0;
}

static int read_chunk_end(struct http1_reader *reader, struct queue *in)
{
    struct slice rest = queue_slice(in);
    if (rest.len < 2)
        return -EAGAIN;
    if (!slice_take_prefix(&rest, "\r\n"))
        return malformed(reader, "a chunk is longer than its size says");
    queue_drop(in, 2);
    reader->state = HTTP1_CHUNK_SIZE;
    return 0;
}

static int read_trailers(struct http1_reader *reader, struct queue *in, struct http_fields *trailers)
{
    struct slice section;
    int r = take_section(reader, in, trailers, &section);
    if (r < 0)
        return r;
    r = parse_fields(reader, section, true, trailers);
    if (r < 0)
        return r;
    http_trailers_drop_unsafe(trailers);
    reader->state = HTTP1_DONE;
    return 0;
}

int http1_read_body(struct http1_reader *reader, struct queue *in, bool in_ended, struct queue *body,
                    struct http_fields *trailers)
{
    int r = 0;
    while (r == 0) {
        switch (reader->state) {
        case HTTP1_DONE:
            return 0;
        case HTTP1_UNTIL_CLOSE:
            queue_move(body, in, in->len);
            return in_ended ? 0 : -EAGAIN;
        case HTTP1_COUNTED:
            r = read_counted(reader, in, body, HTTP1_DONE);
            break;
        case HTTP1_CHUNK_SIZE:
            r = read_chunk_size(reader, in);
            break;
        case HTTP1_CHUNK_DATA:
            r = read_counted(reader, in, body, HTTP1_CHUNK_END);
            break;
        case HTTP1_CHUNK_END:
            r = read_chunk_end(reader, in);
            break;
        case HTTP1_TRAILERS:
            r = read_trailers(reader, in, trailers);
            break;
        }
    }
    return r == -EAGAIN && in_ended ? malformed(reader, "it ends before its body does") : r;
}
