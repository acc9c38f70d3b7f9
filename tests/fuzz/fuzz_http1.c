/*
 * Input: the direction, the size of a read, then one side of a connection. What the proxy would pass on must not
 * depend on how the bytes are split, and must come out unchanged when it is read and written once more.
 */
#include "fuzz.h"
#include "http/http1.h"

enum direction {
    REQUESTS,
    RESPONSES,
    RESPONSES_TO_HEAD,
    DIRECTIONS,
};

struct relay {
    enum direction direction;
    size_t step;
    struct slice unread;
    struct queue in;
    struct queue out;
    struct http1_reader reader;
    unsigned messages;
    int result;
};

static void relay_free(struct relay *relay)
{
    queue_clear(&relay->in);
    queue_clear(&relay->out);
}

static bool read_more(struct relay *relay)
{
    struct slice piece = take_piece(&relay->unread, relay->step);
    queue_add(&relay->in, piece);
    return piece.len > 0;
}

static int read_head(struct relay *relay, struct http_head *head)
{
    struct slice method = slice_of(relay->direction == RESPONSES_TO_HEAD ? "HEAD" : "GET");
    int r;
    do
        r = relay->direction == REQUESTS ? http1_read_request(&relay->reader, &relay->in, head)
                                         : http1_read_response(&relay->reader, &relay->in, method, head);
    while (r == -EAGAIN && read_more(relay));
    return r;
}

static void check_fields(const struct http_fields *fields)
{
    FIELDS_EACH(field, fields)
        CHECK(http_is_token(field->name) && http_is_field_value(field->value));
    CHECK(!http_fields_get(fields, "host").data && !http_fields_get(fields, "content-length").data &&
          !http_fields_get(fields, "transfer-encoding").data && !http_fields_get(fields, "connection").data);
}

static void write_message(struct relay *relay, const struct http_head *head, struct queue *body,
                          const struct http_fields *trailers)
{
    bool chunked = http1_needs_chunks(head);
    check_fields(&head->fields);
    check_fields(trailers);
    CHECK(chunked || body->len == (head->has_body ? head->length : 0));
    if (slice_is(head->method, "CONNECT"))
        return; /* The proxy answers it. */

    if (relay->direction == REQUESTS)
        http1_write_request(&relay->out, head, NULL, "");
    else
        http1_write_response(&relay->out, head, chunked, false);
    http1_write_body(&relay->out, body, body->len, chunked);
    if (chunked)
        http1_write_last_chunk(&relay->out, trailers);
    relay->messages++;
}

static int relay_message(struct relay *relay)
{
    CLEANUP(http_head_free) struct http_head head = { 0 };
    CLEANUP(http_fields_free) struct http_fields trailers = { 0 };
    CLEANUP(queue_clear) struct queue body = { 0 };
    int r = read_head(relay, &head);
    if (r < 0)
        return r;
    while ((r = http1_read_body(&relay->reader, &relay->in, relay->unread.len == 0, &body, &trailers)) == -EAGAIN)
        CHECK(read_more(relay));
    /* The gate refuses a request that names no host. */
    if (r == 0 && (relay->direction != REQUESTS || head.authority.len > 0))
        write_message(relay, &head, &body, &trailers);
    return r;
}

static struct relay run(enum direction direction, struct slice bytes, size_t step)
{
    struct relay relay = { .direction = direction, .step = step, .unread = bytes };
    while ((relay.result = relay_message(&relay)) == 0)
        continue;
    CHECK(relay.result == -EAGAIN || ((relay.result == -EBADMSG || relay.result == -E2BIG) && relay.reader.problem));
    return relay;
}

void fuzz(struct slice input)
{
    enum direction direction = take_choice(&input, DIRECTIONS);
    size_t step = 1 + take_choice(&input, 64);
    CLEANUP(relay_free) struct relay whole = run(direction, input, 0);
    CLEANUP(relay_free) struct relay split = run(direction, input, step);
    CHECK(split.result == whole.result && split.reader.problem == whole.reader.problem);
    CHECK(slice_equal(queue_slice(&split.out), queue_slice(&whole.out)));

    /* The headers that the proxy adds can take a message past a limit. */
    CLEANUP(relay_free) struct relay next = run(direction, queue_slice(&whole.out), 0);
    if (next.result == -E2BIG)
        return;
    CHECK(next.result == -EAGAIN && next.in.len == 0 && next.messages == whole.messages);
    CHECK(slice_equal(queue_slice(&next.out), queue_slice(&whole.out)));
}
