#include "proxy/http2.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/secrecy.h"

enum {
    CONNECTION_WINDOW = 1 << 30,
    /* A distant origin needs a wide window to fill the line. Only so many streams get one at a time. */
    WIDE_WINDOW = 4 << 20,
    MAX_WIDE_STREAMS = 16,
    FIELD_OVERHEAD = 4,
    /* Past the limit, a head is skipped so that it can be refused in words. Past this, the peer is cut off. */
    HOPELESS_HEAD_BYTES = 4 * LIMIT_HEAD_BYTES,
    STATUS_MAX = 999,
    EXTRA_FIELDS = 8,
};

static size_t wide_streams;

struct http2_stream *http2_stream_new(struct http2 *http2, struct exchange *exchange)
{
    struct http2_stream *stream = xmalloc(sizeof *stream);
    *stream = (struct http2_stream){
        .exchange = exchange,
        .incoming = http2->is_server ? &exchange->request : exchange->received,
        .outgoing = http2->is_server ? &exchange->response : &exchange->request,
    };
    LIST_INSERT_HEAD(&http2->streams, stream, entry);
    return stream;
}

void http2_stream_free(struct http2 *http2, struct http2_stream *stream)
{
    nghttp2_session_set_stream_user_data(http2->session, stream->id, NULL);
    wide_streams -= stream->wide;
    LIST_REMOVE(stream, entry);
    free(stream);
}

static struct http2_stream *find_stream(const struct http2 *http2, int32_t id)
{
    return nghttp2_session_get_stream_user_data(http2->session, id);
}

static void wake_other_side(const struct http2 *http2, const struct http2_stream *stream)
{
    if (http2->is_server)
        exchange_wake_carrier(stream->exchange);
    else
        exchange_wake_client(stream->exchange);
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    struct http2_stream *stream = find_stream(http2, frame->hd.stream_id);
    if (http2->is_server && frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
        if (exchanges_exhausted()) {
            nghttp2_submit_rst_stream(session, 0, frame->hd.stream_id, NGHTTP2_REFUSED_STREAM);
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        }
        stream = http2_stream_new(http2, exchange_new(http2->conn->owner));
        stream->id = frame->hd.stream_id;
        nghttp2_session_set_stream_user_data(session, stream->id, stream);
    }
    if (stream)
        stream->header_bytes = 0;
    return 0;
}

static void set_pseudo_header(struct http_head *head, struct slice name, struct slice value)
{
    uint64_t status;
    if (slice_is(name, ":method"))
        head->method = value;
    else if (slice_is(name, ":authority"))
        head->authority = value;
    else if (slice_is(name, ":path"))
        head->path = value;
    else if (slice_is(name, ":status") && slice_to_uint(value, STATUS_MAX, &status))
        head->status = (unsigned)status;
}

/* nghttp2 has checked the characters, the order of pseudo-headers and the length (RFC 9113 section 8). */
static int on_header(UNUSED nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name_data,
                     size_t name_len, const uint8_t *value_data, size_t value_len, UNUSED uint8_t flags, void *context)
{
    struct http2_stream *stream = find_stream(context, frame->hd.stream_id);
    if (!stream)
        return 0;
    struct flow *flow = stream->incoming;
    struct http_fields *fields = flow->started ? &flow->trailers : &flow->head.fields;
    stream->header_bytes += name_len + value_len + FIELD_OVERHEAD;
    if (fields->count == LIMIT_FIELDS)
        stream->header_bytes = MAX(stream->header_bytes, LIMIT_HEAD_BYTES + 1);
    if (stream->header_bytes > LIMIT_HEAD_BYTES)
        return stream->header_bytes > HOPELESS_HEAD_BYTES ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;

    struct slice name = { (const char *)name_data, name_len };
    struct slice value = http_fields_keep(fields, (struct slice){ (const char *)value_data, value_len });
    if (!http_is_field_value(value))
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    if (http_is_token(name))
        http_fields_add(fields, http_fields_keep(fields, name), value);
    else if (!flow->started)
        set_pseudo_header(&flow->head, name, value);
    return 0;
}

static int on_invalid_header(UNUSED nghttp2_session *session, UNUSED const nghttp2_frame *frame,
                             UNUSED const uint8_t *name, UNUSED size_t name_len, UNUSED const uint8_t *value,
                             UNUSED size_t value_len, UNUSED uint8_t flags, void *context)
{
    /* Origins get away with padded values in browsers, so for them only the header is dropped. */
    return ((struct http2 *)context)->is_server ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE : 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct http2 *http2 = context;
    struct http2_stream *stream = find_stream(http2, frame->hd.stream_id);
    if (!stream || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA))
        return 0;
    struct flow *flow = stream->incoming;
    bool ends = frame->hd.flags & NGHTTP2_FLAG_END_STREAM, too_large = stream->header_bytes > LIMIT_HEAD_BYTES;
    if (frame->hd.type == NGHTTP2_HEADERS && flow->started && too_large)
        return nghttp2_submit_rst_stream(session, 0, stream->id, NGHTTP2_ENHANCE_YOUR_CALM);

    flow->ended = ends;
    wake_other_side(http2, stream);
    if (flow->started) {
        if (flow->trailers.count > 0)
            http_trailers_drop_unsafe(&flow->trailers);
        return 0;
    }
    flow->head.has_body = !ends;
    if (too_large)
        http2->on_head(http2, stream, HTTP_HEAD_TOO_LARGE, "its headers are over the limit of 256, or of 64 KiB");
    else
        http2->on_head(http2, stream, HTTP_BAD_REQUEST, http_head_take_hop_fields(&flow->head));
    return 0;
}

static int on_data(nghttp2_session *session, UNUSED uint8_t flags, int32_t id, const uint8_t *data, size_t len,
                   void *context)
{
    struct http2 *http2 = context;
    struct http2_stream *stream = find_stream(http2, id);
    nghttp2_session_consume_connection(session, len);
    if (!stream)
        return 0;
    queue_add(&stream->incoming->body, (struct slice){ (const char *)data, len });
    stream->unreturned += len;
    wake_other_side(http2, stream);
    return 0;
}

static int on_stream_close(UNUSED nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    struct http2 *http2 = context;
    struct http2_stream *stream = find_stream(http2, id);
    if (stream)
        http2->on_close(http2, stream, code);
    return 0;
}

/* nghttp2 copies the fields and turns their names to lower case. */
struct field_list {
    nghttp2_nv *items;
    size_t count;
    char status[16];
    char length[24];
};

static void list_add(struct field_list *list, struct slice name, struct slice value)
{
    list->items[list->count++] = (nghttp2_nv){ (uint8_t *)name.data, (uint8_t *)value.data, name.len, value.len };
}

static void list_start(struct field_list *list, const struct http_fields *fields)
{
    *list = (struct field_list){ .items = xreallocarray(NULL, fields->count + EXTRA_FIELDS, sizeof(nghttp2_nv)) };
}

static void list_add_all(struct field_list *list, const struct http_fields *fields)
{
    FIELDS_EACH(field, fields)
        list_add(list, field->name, field->value);
}

static void list_head(struct field_list *list, const struct http2 *http2, const struct http_head *head)
{
    list_start(list, &head->fields);
    if (http2->is_server) {
        (void)snprintf(list->status, sizeof list->status, "%u", head->status);
        list_add(list, slice_of(":status"), slice_of(list->status));
    } else {
        list_add(list, slice_of(":method"), head->method);
        list_add(list, slice_of(":scheme"), slice_of(http2->conn->tls ? "https" : "http"));
        list_add(list, slice_of(":authority"), head->authority);
        list_add(list, slice_of(":path"), head->path);
        if (head->accepts_trailers)
            list_add(list, slice_of("te"), slice_of("trailers"));
    }
    list_add_all(list, &head->fields);
    if (head->has_length) {
        (void)snprintf(list->length, sizeof list->length, "%" PRIu64, head->length);
        list_add(list, slice_of("content-length"), slice_of(list->length));
    }
}

static int send_trailers(const struct http2 *http2, const struct http2_stream *stream)
{
    struct field_list list;
    list_start(&list, &stream->outgoing->trailers);
    list_add_all(&list, &stream->outgoing->trailers);
    int r = nghttp2_submit_trailer(http2->session, stream->id, list.items, list.count);
    free(list.items);
    return r;
}

static ssize_t read_body(UNUSED nghttp2_session *session, int32_t id, uint8_t *to, size_t room, uint32_t *flags,
                         UNUSED nghttp2_data_source *source, void *context)
{
    struct http2 *http2 = context;
    struct http2_stream *stream = find_stream(http2, id);
    if (!stream)
        return NGHTTP2_ERR_DEFERRED; /* it has been cancelled, and its RST_STREAM is queued */
    struct flow *flow = stream->outgoing;
    size_t n = MIN(room, flow->body.len);
    if (n > 0) {
        memcpy(to, queue_slice(&flow->body).data, n);
        queue_drop(&flow->body, n);
        wake_other_side(http2, stream);
    }
    if (!http2->is_server)
        stream->exchange->body_taken |= n > 0;

    if (flow_is_drained(flow)) {
        *flags |= NGHTTP2_DATA_FLAG_EOF | (flow->trailers.count > 0 ? NGHTTP2_DATA_FLAG_NO_END_STREAM : 0);
        if (flow->trailers.count > 0 && send_trailers(http2, stream) < 0)
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    } else if (n == 0 && stream->exchange->broken) {
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    } else if (n == 0) {
        stream->paused = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    return (ssize_t)n;
}

bool http2_send_head(struct http2 *http2, struct http2_stream *stream)
{
    const struct http_head *head = &stream->outgoing->head;
    const nghttp2_data_provider provider = { .read_callback = read_body };
    const nghttp2_data_provider *body = head->has_body ? &provider : NULL;
    struct field_list list;
    list_head(&list, http2, head);
    int r;
    if (http2->is_server)
        r = nghttp2_submit_response(http2->session, stream->id, list.items, list.count, body);
    else
        r = stream->id = nghttp2_submit_request(http2->session, NULL, list.items, list.count, body, stream);
    free(list.items);
    stream->head_sent = true;
    return r >= 0;
}

void http2_send_interim(struct http2 *http2, struct http2_stream *stream, const struct http_head *head)
{
    struct field_list list;
    list_head(&list, http2, head);
    nghttp2_submit_headers(http2->session, 0, stream->id, NULL, list.items, list.count, NULL);
    free(list.items);
}

static void *memory_new(size_t size, UNUSED void *context)
{
    return malloc(size);
}

static void memory_free(void *block, UNUSED void *context)
{
    free_wiped(block);
}

static void *memory_new_zeroed(size_t count, size_t size, UNUSED void *context)
{
    return calloc(count, size);
}

static void *memory_resize(void *block, size_t size, UNUSED void *context)
{
    return realloc(block, size);
}

/* nghttp2 keeps copies of headers, and so of secrets. */
static nghttp2_mem wiping = { NULL, memory_new, memory_free, memory_new_zeroed, memory_resize };

void http2_start(struct http2 *http2)
{
    nghttp2_session_callbacks *callbacks;
    nghttp2_option *options;
    if (nghttp2_session_callbacks_new(&callbacks) < 0 || nghttp2_option_new(&options) < 0)
        abort(); /* out of memory */
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, HOPELESS_HEAD_BYTES);
    nghttp2_option_set_peer_max_concurrent_streams(options, 100); /* until told (RFC 9113 section 6.5.2) */
    if ((http2->is_server ? nghttp2_session_server_new3 : nghttp2_session_client_new3)(&http2->session, callbacks,
                                                                                       http2, options, &wiping) < 0)
        abort();
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);

    const nghttp2_settings_entry settings[] = {
        { NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_BYTES },
        http2->is_server ? (nghttp2_settings_entry){ NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, LIMIT_STREAMS }
                         : (nghttp2_settings_entry){ NGHTTP2_SETTINGS_ENABLE_PUSH, 0 },
    };
    nghttp2_submit_settings(http2->session, 0, settings, ARRAY_LEN(settings));
    nghttp2_session_set_local_window_size(http2->session, 0, 0, CONNECTION_WINDOW);
}

void http2_end(struct http2 *http2)
{
    nghttp2_session_del(http2->session);
}

bool http2_receive(struct http2 *http2)
{
    struct conn *conn = http2->conn;
    conn_fill(conn);
    struct slice in = queue_slice(&conn->in);
    ssize_t used = in.len > 0 ? nghttp2_session_mem_recv(http2->session, (const uint8_t *)in.data, in.len) : 0;
    queue_clear(&conn->in);
    return used >= 0 && !conn->ended;
}

static void return_window(struct http2 *http2, struct http2_stream *stream)
{
    size_t passed = stream->unreturned - MIN(stream->unreturned, stream->incoming->body.len);
    if (passed == 0)
        return;
    nghttp2_session_consume_stream(http2->session, stream->id, passed);
    stream->unreturned -= passed;
    if (!http2->is_server && !stream->wide && passed >= NGHTTP2_INITIAL_WINDOW_SIZE / 8 &&
        wide_streams < MAX_WIDE_STREAMS) {
        nghttp2_session_set_local_window_size(http2->session, 0, stream->id, WIDE_WINDOW);
        stream->wide = true;
        wide_streams++;
    }
}

bool http2_send(struct http2 *http2)
{
    struct conn *conn = http2->conn;
    for (struct http2_stream *stream = LIST_FIRST(&http2->streams); stream; stream = LIST_NEXT(stream, entry)) {
        const struct flow *flow = stream->outgoing;
        return_window(http2, stream);
        if (stream->paused && (flow->body.len > 0 || flow->ended || stream->exchange->broken)) {
            stream->paused = false;
            nghttp2_session_resume_data(http2->session, stream->id);
        }
    }

    ssize_t n = 0;
    bool had_room = conn_has_room(conn);
    const uint8_t *frame;
    while (had_room && conn_unsent(conn) < WINDOW_BYTES / 2 &&
           (n = nghttp2_session_mem_send(http2->session, &frame)) > 0)
        queue_add(&conn->out, (struct slice){ (const char *)frame, (size_t)n });
    conn_flush(conn);
    /* nghttp2 limits the replies to PING and SETTINGS that it queues, but not its resets. */
    bool flooded = nghttp2_session_get_outbound_queue_size(http2->session) > LIMIT_UNSENT_FRAMES;
    return n >= 0 && !conn->write_failed && !flooded &&
           (nghttp2_session_want_read(http2->session) || nghttp2_session_want_write(http2->session));
}
