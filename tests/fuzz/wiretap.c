#include "wiretap.h"

#include <nghttp2/nghttp2.h>

#include "fuzz.h"
#include "http/http1.h"

struct tap {
    void (*visit)(const struct http_head *head);
    struct http_head head;
    size_t count;
};

static int on_header(UNUSED nghttp2_session *session, UNUSED const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, UNUSED uint8_t flags, void *context)
{
    struct http_fields *fields = &((struct tap *)context)->head.fields;
    struct slice kept = http_fields_keep(fields, (struct slice){ (const char *)name, name_len });
    http_fields_add(fields, kept, http_fields_keep(fields, (struct slice){ (const char *)value, value_len }));
    return 0;
}

static int on_begin_headers(UNUSED nghttp2_session *session, UNUSED const nghttp2_frame *frame, void *context)
{
    http_head_free(&((struct tap *)context)->head);
    return 0;
}

static int on_frame(UNUSED nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct tap *tap = context;
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    tap->head.method = http_fields_get(&tap->head.fields, ":method");
    tap->head.authority = http_fields_get(&tap->head.fields, ":authority");
    tap->head.path = http_fields_get(&tap->head.fields, ":path");
    tap->visit(&tap->head);
    tap->count++;
    return 0;
}

static void tap_http2(struct slice sent, struct tap *tap)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_session *session;
    CHECK(nghttp2_session_callbacks_new(&callbacks) == 0);
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    CHECK(nghttp2_session_server_new(&session, callbacks, tap) == 0);
    CHECK(nghttp2_session_mem_recv(session, (const uint8_t *)sent.data, sent.len) >= 0);
    nghttp2_session_del(session);
    nghttp2_session_callbacks_del(callbacks);
}

static int skip_body(struct http1_reader *reader, struct queue *in)
{
    CLEANUP(queue_clear) struct queue body = { 0 };
    CLEANUP(http_fields_free) struct http_fields trailers = { 0 };
    return http1_read_body(reader, in, false, &body, &trailers);
}

static void tap_http1(struct slice sent, struct tap *tap)
{
    CLEANUP(queue_clear) struct queue in = { 0 };
    struct http1_reader reader = { 0 };
    int r;
    queue_add(&in, sent);
    while ((r = http1_read_request(&reader, &in, &tap->head)) == 0) {
        tap->visit(&tap->head);
        tap->count++;
        if (tap->head.upgrade.len > 0 || (r = skip_body(&reader, &in)) < 0)
            break;
        http_head_free(&tap->head);
    }
    CHECK(r != -EBADMSG);
}

size_t wiretap_requests(struct slice sent, bool is_http2, void (*visit)(const struct http_head *head))
{
    struct tap tap = { visit };
    (is_http2 ? tap_http2 : tap_http1)(sent, &tap);
    http_head_free(&tap.head);
    return tap.count;
}

/* Whether another may follow. */
static bool take_response(struct queue *in, const struct http_head *request)
{
    for (;;) {
        CLEANUP(http_head_free) struct http_head head = { 0 };
        struct http1_reader reader = { 0 };
        int r = http1_read_response(&reader, in, request->method, &head);
        if (r == 0)
            r = skip_body(&reader, in);
        CHECK(r != -EBADMSG);
        if (r < 0 || head.last || head.status == HTTP_SWITCHING)
            return false;
        if (head.status >= HTTP_OK)
            return true;
    }
}

void wiretap_responses(struct slice requests, struct slice responses)
{
    CLEANUP(queue_clear) struct queue asked = { 0 };
    CLEANUP(queue_clear) struct queue answered = { 0 };
    queue_add(&asked, requests);
    queue_add(&answered, responses);
    while (answered.len > 0) {
        CLEANUP(http_head_free) struct http_head request = { 0 };
        struct http1_reader reader = { 0 };
        CHECK(asked.len > 0);
        if (http1_read_request(&reader, &asked, &request) == 0)
            skip_body(&reader, &asked);
        if (!take_response(&answered, &request))
            return;
    }
}
