#include "proxy/mask/filter.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "proxy/mask/coded.h"
#include "proxy/mask/grpc.h"
#include "proxy/mask/range.h"
#include "proxy/mask/websocket.h"

enum {
    /* How long the silence lasts after which mask_stream_show() is called. */
    PAUSE_IN_BODY_MS = 2000,
    PAUSE_IN_UPGRADE_MS = 100, /* someone may be typing */
    /* A compressed body of no stated length that takes longer is taken for a live stream, and unpacked. */
    UNDECIDED_MS = 250,
};

enum body_kind {
    BODY_UNKNOWN, /* the head has not come */
    BODY_PLAIN,
    BODY_CODED,
    BODY_GRPC,
    BODY_WEBSOCKET,
};

struct mask_filter {
    struct http_head *request;
    struct flow in;
    enum body_kind kind;
    bool ends_by_closing;
    bool has_digest;
    bool repeated;
    bool found_in_fields;
    bool reported;
    int pause_ms;
    int64_t heard_at; /* when the head came, or the bytes that are held */

    struct mask_stream stream;
    struct mask_range range;
    struct mask_coded coded;
    struct mask_grpc grpc;
    struct mask_websocket websocket;
};

/* gRPC's header and Connect's, which name how single messages are compressed. */
static const char *const message_codings[] = { "grpc-encoding", "connect-content-encoding" };

static const char too_many_inflaters[] = "the sandbox is over the limit of 256 compressed responses at once";
static const char unknown_coding[] =
    "it is compressed although the proxy asked for none, and not just with gzip or deflate";

static bool mask_whole(const struct masker *masker, struct slice writable, bool is_text)
{
    struct mask_progress progress = { .is_text = is_text };
    if (writable.len >= MASK_SHORTEST_WORD)
        masker_apply(masker, (char *)writable.data, writable.len, true, &progress);
    return progress.found;
}

bool mask_text(const struct masker *masker, struct slice writable)
{
    return mask_whole(masker, writable, true);
}

/* Fields that were read from the wire lie in their own blocks, and so can be written to. */
static bool mask_fields(const struct masker *masker, struct http_fields *fields)
{
    bool found = false;
    FIELDS_EACH(field, fields) {
        found |= mask_whole(masker, field->name, false); /* a key such as "type" must not spoil Content-Type */
        found |= mask_text(masker, field->value);
    }
    return found;
}

bool mask_head(const struct masker *masker, struct http_head *head)
{
    bool found = mask_fields(masker, &head->fields);
    found |= mask_text(masker, head->reason);
    found |= mask_text(masker, head->upgrade);
    return found;
}

struct mask_filter *mask_filter_new(const struct masker *masker, struct http_head *request)
{
    static const char *const offers[] = { "accept-encoding", "grpc-accept-encoding", "connect-accept-encoding",
                                          "sec-websocket-extensions" };
    struct mask_filter *filter = xmalloc(sizeof *filter);
    *filter = (struct mask_filter){ request };

    /* Without Accept-Encoding, any coding is acceptable (RFC 9110 section 12.5.3), but origins then use none. */
    bool accepts_codings = http_fields_get(&request->fields, "accept-encoding").data;
    TABLE_EACH(offer, offers)
        http_fields_remove(&request->fields, slice_of(*offer));
    if (accepts_codings)
        http_fields_add(&request->fields, slice_of("Accept-Encoding"), slice_of("identity"));
    mask_range_widen(&filter->range, request, masker_reach(masker));
    return filter;
}

void mask_filter_free(struct mask_filter *filter)
{
    if (!filter)
        return;
    flow_free(&filter->in);
    mask_stream_free(&filter->stream);
    mask_coded_free(&filter->coded);
    mask_grpc_free(&filter->grpc);
    mask_websocket_free(&filter->websocket);
    free(filter);
}

struct flow *mask_filter_input(struct mask_filter *filter)
{
    return &filter->in;
}

/* Object stores repeat whatever an uploader wrote into the header. These words are common there. */
static bool changes_nothing(struct slice coding)
{
    static const char *const words[] = { "", "identity", "none", "binary", "utf-8", "utf8", "aws-chunked" };
    TABLE_EACH(word, words)
        if (slice_is_nocase(coding, *word))
            return true;
    return false;
}

/* 0 if the headers of this name list no compression, 1 for one that can be read, and otherwise more. */
static size_t count_codings(const struct http_fields *fields, const char *name)
{
    struct slice wanted = slice_of(name);
    size_t count = 0;
    FIELDS_EACH(field, fields) {
        if (!slice_equal_nocase(field->name, wanted))
            continue;
        for (struct slice rest = field->value, coding; slice_take_field(&rest, ',', &coding);)
            if (!changes_nothing(slice_trim(coding)))
                count += inflater_reads(slice_trim(coding)) ? 1 : 2;
    }
    return count;
}

static inline bool starts_with(struct slice text, const char *prefix)
{
    struct slice start;
    return slice_take(&text, strlen(prefix), &start) && slice_is_nocase(start, prefix);
}

static bool is_text_type(struct slice content_type)
{
    static const char *const endings[] = { "json", "xml", "yaml", "javascript", "urlencoded" };
    struct slice type = { "", 0 };
    slice_take_field(&content_type, ';', &type);
    type = slice_trim(type);
    TABLE_EACH(ending, endings) {
        size_t len = strlen(*ending);
        if (type.len >= len && slice_is_nocase((struct slice){ type.data + type.len - len, len }, *ending))
            return true;
    }
    return type.len == 0 || starts_with(type, "text/");
}

/* Whether the field is a checksum that a client may compare with the body. */
static bool is_digest(struct slice name)
{
    static const struct slice names[] = {
        SLICE_LITERAL("content-md5"),        SLICE_LITERAL("content-digest"),
        SLICE_LITERAL("repr-digest"),        SLICE_LITERAL("digest"),
        SLICE_LITERAL("x-goog-hash"),        SLICE_LITERAL("x-ms-blob-content-md5"),
        SLICE_LITERAL("x-ms-content-crc64"),
    };
    TABLE_EACH(each, names)
        if (slice_equal_nocase(name, *each))
            return true;
    return starts_with(name, "x-amz-checksum-");
}

/* Null data if there is none. */
static struct slice find_digest(const struct http_fields *fields)
{
    FIELDS_EACH(field, fields)
        if (is_digest(field->name))
            return field->name;
    return (struct slice){ 0 };
}

static void remove_digests(struct http_fields *fields)
{
    for (struct slice name; (name = find_digest(fields)).data;)
        http_fields_remove(fields, name);
}

static const char *expect_upgrade(struct mask_filter *filter)
{
    const struct http_head *head = &filter->in.head;
    bool is_websocket = starts_with(head->upgrade.len > 0 ? head->upgrade : filter->request->upgrade, "websocket");
    filter->kind = is_websocket ? BODY_WEBSOCKET : BODY_PLAIN;
    filter->pause_ms = is_websocket ? PAUSE_IN_BODY_MS : PAUSE_IN_UPGRADE_MS;
    if (http_fields_get(&head->fields, "sec-websocket-extensions").len > 0)
        return "it uses a WebSocket extension that was not offered";
    return NULL;
}

static const char *expect_coded(struct mask_filter *filter, struct slice type)
{
    filter->kind = BODY_CODED;
    filter->heard_at = monotonic_ms();
    filter->coded.has_length = filter->in.head.has_length;
    filter->coded.inflater = inflater_new();
    if (!filter->coded.inflater)
        return too_many_inflaters;
    if (starts_with(type, "text/event-stream") && !filter->range.trims)
        mask_coded_unpack(&filter->coded);
    return NULL;
}

static const char *expect_grpc(struct mask_filter *filter, bool compressed)
{
    filter->kind = BODY_GRPC;
    if (!compressed)
        return NULL;
    TABLE_EACH(name, message_codings)
        http_fields_remove(&filter->in.head.fields, slice_of(*name));
    filter->in.head.has_length = false;
    filter->grpc.inflater = inflater_new();
    return filter->grpc.inflater ? NULL : too_many_inflaters;
}

static const char *expect_body(struct mask_filter *filter)
{
    const struct http_head *head = &filter->in.head;
    if (head->status == HTTP_SWITCHING)
        return expect_upgrade(filter);
    filter->kind = BODY_PLAIN;
    if (!head->has_body || (head->has_length && head->length == 0))
        return NULL;

    /* Each of Amazon's events ends in a checksum, and so often in a secret's first letter. */
    struct slice type = http_fields_get(&head->fields, "content-type");
    filter->pause_ms = starts_with(type, "application/vnd.amazon.eventstream") ? 0 : PAUSE_IN_BODY_MS;
    filter->stream.progress.is_text = filter->coded.search.progress.is_text = is_text_type(type);
    filter->has_digest = find_digest(&head->fields).data;
    bool is_grpc = (starts_with(type, "application/grpc") && !starts_with(type, "application/grpc-web-text")) ||
                   starts_with(type, "application/connect+");
    size_t of_body = count_codings(&head->fields, "content-encoding"), of_messages = 0;
    TABLE_EACH(name, message_codings)
        of_messages += count_codings(&head->fields, *name);

    if (of_body + of_messages > 1 || (of_messages > 0 && (!is_grpc || filter->range.trims)))
        return unknown_coding;
    if (of_body > 0)
        return expect_coded(filter, type);
    return is_grpc && !filter->range.trims ? expect_grpc(filter, of_messages > 0) : NULL;
}

/* A part of a compressed body cannot be unpacked, so the proxy fetches the whole and gives the client its part. */
static bool needs_whole_body(const struct http_head *head)
{
    return head->has_body && mask_range_is_partial(head) && count_codings(&head->fields, "content-encoding") > 0;
}

static void take_head(struct mask_filter *filter, const struct masker *masker, struct mask_result *result)
{
    struct http_head *head = &filter->in.head, *request = filter->request;
    if (needs_whole_body(head)) {
        bool can_repeat = !filter->repeated && slice_is(request->method, "GET") && !request->has_body;
        filter->repeated = true;
        if (can_repeat && mask_range_widen_fully(&filter->range, request))
            result->outcome = MASK_REPEAT;
        else
            result->problem = "it is a part of a compressed body; ask for the whole";
        return;
    }
    filter->found_in_fields = mask_head(masker, head);
    filter->ends_by_closing = head->last && !head->has_length && !head->chunked;
    result->problem = mask_range_narrow(&filter->range, head);
    if (!result->problem)
        result->problem = expect_body(filter);
}

static bool has_changed_body(const struct mask_filter *filter)
{
    return filter->stream.progress.found || filter->coded.form == CODED_UNPACKED || filter->grpc.inflater;
}

/* The carrier goes on reading the status in its own flow. */
static void give_head(struct mask_filter *filter, struct flow *out)
{
    out->head = filter->in.head;
    filter->in.head = (struct http_head){ .status = out->head.status };
    out->started = true;
    if (has_changed_body(filter))
        remove_digests(&out->head.fields);
    if (filter->coded.form != CODED_UNPACKED)
        return;
    http_fields_remove(&out->head.fields, slice_of("content-encoding"));
    http_fields_remove(&out->head.fields, slice_of("accept-ranges"));
    out->head.has_length = false;
}

/* A digest in the head shows that the body is complete at the origin, so waiting for that delays no live stream. */
static bool can_give_head(const struct mask_filter *filter, const struct flow *out, bool complete)
{
    if (filter->kind == BODY_CODED && filter->coded.form == CODED_UNDECIDED)
        return false;
    return !filter->has_digest || complete || has_changed_body(filter) || !flow_has_room(out);
}

static void wait_until(int64_t due, struct mask_result *result)
{
    result->wait_ms = (int)MAX(due - monotonic_ms(), 0);
}

/* Each of these leaves in `piece` what is to be masked next, and returns whether there is more to do at once. */

static bool take_coded(struct mask_filter *filter, const struct masker *masker, struct queue *piece,
                       struct mask_result *result)
{
    struct mask_coded *coded = &filter->coded;
    result->problem = mask_coded_pass(coded, masker, &filter->in.body, filter->in.ended, piece);
    if (coded->form == CODED_UNDECIDED && !coded->has_length) {
        wait_until(filter->heard_at + UNDECIDED_MS, result);
        if (result->wait_ms == 0)
            mask_coded_unpack(coded);
    }
    if (coded->form == CODED_UNPACKED && filter->range.trims)
        result->problem = "its compressed content holds a secret, which cannot be masked in a part; ask for the whole";
    return coded->busy;
}

static bool take_grpc(struct mask_filter *filter, struct queue *piece, struct mask_result *result)
{
    struct queue *body = &filter->in.body;
    result->problem = mask_grpc_pass(&filter->grpc, body, piece);
    bool busy = mask_grpc_is_busy(&filter->grpc, body);
    if (!result->problem && !busy && filter->in.ended && (body->len > 0 || filter->grpc.left > 0))
        result->problem = "it ends inside a gRPC message";
    return busy;
}

/* Whether the few bytes that are held have waited long enough. */
static bool is_time_to_show(struct mask_filter *filter, bool heard, struct mask_result *result)
{
    if (!mask_stream_can_show(&filter->stream))
        return false;
    if (filter->kind == BODY_GRPC && filter->grpc.left == 0)
        return true;
    if (heard)
        filter->heard_at = monotonic_ms();
    wait_until(filter->heard_at + filter->pause_ms, result);
    return result->wait_ms == 0;
}

/* These two return whether the origin's body has been passed on to its end. */

static bool pass_websocket(struct mask_filter *filter, const struct masker *masker, struct queue *out,
                           struct mask_result *result)
{
    uint64_t before = filter->websocket.taken;
    result->problem = mask_websocket_pass(&filter->websocket, &filter->stream, masker, &filter->in.body, out);
    if (!result->problem && is_time_to_show(filter, filter->websocket.taken > before, result))
        mask_websocket_show(&filter->websocket, &filter->stream, out);
    return filter->in.ended;
}

static bool pass_body(struct mask_filter *filter, const struct masker *masker, struct queue *out,
                      struct mask_result *result)
{
    struct queue piece = { 0 }, masked = { 0 };
    bool busy = false;
    if (filter->kind == BODY_CODED)
        busy = take_coded(filter, masker, &piece, result);
    else if (filter->kind == BODY_GRPC)
        busy = take_grpc(filter, &piece, result);
    else
        queue_move(&piece, &filter->in.body, filter->in.body.len);
    if (result->problem) {
        queue_clear(&piece);
        return false;
    }

    if (filter->kind == BODY_CODED)
        filter->stream.progress.is_text = filter->coded.form == CODED_UNPACKED && filter->coded.search.progress.is_text;
    bool heard = piece.len > 0, complete = filter->in.ended && !busy;
    if (complete && filter->ends_by_closing) {
        mask_stream_pass(&filter->stream, masker, &piece, false, &masked);
        mask_stream_distrust_end(&filter->stream);
    }
    mask_stream_pass(&filter->stream, masker, &piece, complete, &masked);
    if (is_time_to_show(filter, heard, result) && !busy)
        mask_stream_show(&filter->stream, &masked);
    mask_range_trim(&filter->range, &masked, out);
    if (busy)
        result->wait_ms = 0;
    if (complete && filter->range.left > 0)
        result->problem = "it is shorter than its Content-Range says";
    return complete;
}

static void pass(struct mask_filter *filter, const struct masker *masker, struct flow *out, struct mask_result *result)
{
    if (filter->kind == BODY_WEBSOCKET && mask_websocket_is_absent(&filter->websocket, queue_slice(&filter->in.body))) {
        filter->kind = BODY_PLAIN;
        filter->pause_ms = PAUSE_IN_UPGRADE_MS;
    }
    bool complete = filter->kind == BODY_WEBSOCKET ? pass_websocket(filter, masker, &out->body, result)
                                                   : pass_body(filter, masker, &out->body, result);
    if (result->problem)
        return;
    bool has_enough = !complete && filter->repeated && filter->range.trims && filter->range.left == 0;
    if (!out->started && can_give_head(filter, out, complete || has_enough))
        give_head(filter, out);
    if (complete) {
        if (has_changed_body(filter))
            remove_digests(&filter->in.trailers);
        filter->found_in_fields |= mask_fields(masker, &filter->in.trailers);
        out->trailers = filter->in.trailers;
        filter->in.trailers = (struct http_fields){ 0 };
        out->ended = true;
    } else if (has_enough) {
        out->ended = true;
        result->outcome = MASK_ENOUGH;
    }
}

struct mask_result mask_filter_run(struct mask_filter *filter, const struct masker *masker, struct flow *out)
{
    struct mask_result result = { MASK_GOES_ON, .wait_ms = -1 };
    if (!filter->in.started || out->ended || !flow_has_room(out))
        return result;
    if (filter->kind == BODY_UNKNOWN)
        take_head(filter, masker, &result);
    if (!result.problem && result.outcome == MASK_GOES_ON)
        pass(filter, masker, out, &result);

    if (result.problem)
        result.outcome = MASK_FAILED;
    bool has_masked = filter->found_in_fields || filter->stream.progress.found;
    result.holds_secret = has_masked || filter->coded.search.progress.found;
    result.found = has_masked && !filter->reported;
    filter->reported |= result.found;
    return result;
}
