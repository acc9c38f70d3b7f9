/*
 * Masking, against a slow and obvious version: through the filter, in any pieces, framing and compression.
 *
 * Input: the kind of body, the size of its pieces, two numbers for that kind, two secrets that end in "\n", and then the
 * body. There a byte 1 or 2 stands for that secret, and 3 or 4 for the same with the escape that the next byte picks.
 */
#define ZLIB_CONST
#include <ctype.h>
#include <stdio.h>
#include <zlib.h>

#include "credential/escape.h"
#include "fuzz.h"
#include "proxy/mask/filter.h"

enum {
    MAX_SECRET = 40,
    MAX_BODY = 2000,
    MAX_OPENERS = 3, /* of escapes, in one secret. With more, the masker may drop readings that are 48 bytes apart */
};

enum kind {
    PLAIN,
    RANGE,
    GZIP,
    WEBSOCKET,
    GRPC,
    HOSTILE, /* the body is taken for frames or compressed data as it is */
    KIND_COUNT
};

struct trial {
    enum kind kind;
    size_t step;
    unsigned a, b;
    char *secrets[2];
    struct masker *masker;
    struct buf body, expected;
};

static char *take_secret(struct slice *in)
{
    char *secret = take_text(in, '\n');
    size_t openers = 0, len = 0;
    for (; secret[len] && len < MAX_SECRET; len++) {
        unsigned char c = (unsigned char)secret[len];
        if (!isprint(c) || (escape_starts_with(c) && ++openers > MAX_OPENERS))
            secret[len] = 'k';
    }
    secret[len] = '\0';
    return secret;
}

/* `style` picks an escape, and how many characters apart it is used. */
static void add_secret(struct buf *body, const char *secret, unsigned style)
{
    static const char *const escapes[][2] = {
        { "%", "" }, { "\\u00", "" }, { "&#x", ";" }, { "%25", "" }, { "\\\\x", "" }, { "\\u0026#x", ";" },
    };
    size_t every = style / 8;
    for (size_t i = 0; secret[i]; i++) {
        const char *const *escape = escapes[style % 8 % ARRAY_LEN(escapes)];
        if (every && (i + 1) % every == 0)
            buf_printf(body, "%s%02X%s", escape[0], (unsigned)secret[i], escape[1]);
        else
            buf_add_char(body, secret[i]);
    }
}

static bool same(unsigned char a, unsigned char b)
{
    return tolower(a) == tolower(b) || (a && b && strchr("-+", a) && strchr("-+", b)) ||
           (a && b && strchr("_/", a) && strchr("_/", b));
}

/* Stars in `expected` each way in which `rest` of a secret goes on from `at`. */
static void mask_slowly(struct trial *trial, size_t start, size_t at, const char *rest, bool as_word)
{
    const unsigned char *body = (const unsigned char *)trial->body.data;
    bool touches_word = (start > 0 && isalnum(body[start - 1])) || (at < trial->body.len && isalnum(body[at]));
    if (!*rest && !(as_word && touches_word))
        memset(trial->expected.data + start, MASK_BYTE, at - start);
    if (!*rest || at == trial->body.len)
        return;
    struct slice text = { trial->body.data + at, trial->body.len - at };
    struct reading reading = { (unsigned char)text.data[0], 1 };
    do {
        if (same(reading.c, (unsigned char)*rest))
            mask_slowly(trial, start, at + reading.len, rest + 1, as_word);
    } while (escape_extend(text, &reading) == ESCAPE_READ);
}

static void prepare(struct trial *trial, struct slice in)
{
    AUTO_BUF struct buf planted = { 0 }; /* a star for each byte of a secret that was put in here */
    buf_add_str(&trial->body, "");
    while (in.len > 0 && trial->body.len < MAX_BODY) {
        unsigned byte = take_choice(&in, 256);
        const char *secret = byte >= 1 && byte <= 4 ? trial->secrets[(byte - 1) % 2] : NULL;
        if (secret)
            add_secret(&trial->body, secret, byte > 2 ? take_choice(&in, 256) : 0);
        else
            buf_add_char(&trial->body, (char)byte);
        while (planted.len < trial->body.len)
            buf_add_char(&planted, secret && strlen(secret) >= MASK_SHORTEST ? MASK_BYTE : ' ');
    }

    buf_add(&trial->expected, buf_str(&trial->body), trial->body.len);
    TABLE_EACH(secret, trial->secrets) {
        masker_add(trial->masker, slice_of(*secret));
        bool is_text = trial->kind != WEBSOCKET && trial->kind != GRPC;
        size_t len = strlen(*secret), shortest = is_text ? MASK_SHORTEST_WORD : MASK_SHORTEST;
        for (size_t start = 0; len >= shortest && start < trial->body.len; start++)
            mask_slowly(trial, start, start, *secret, len < MASK_SHORTEST);
    }
    for (size_t i = 0; i < planted.len; i++)
        CHECK(planted.data[i] != MASK_BYTE || trial->expected.data[i] == MASK_BYTE);
}

static void add_deflated(struct buf *out, struct slice text, unsigned wrapper)
{
    static const int window_bits[] = { MAX_WBITS + 16, MAX_WBITS, -MAX_WBITS };
    z_stream z = { .next_in = (const Bytef *)text.data, .avail_in = (uInt)text.len };
    CHECK(deflateInit2(&z, 1, Z_DEFLATED, window_bits[wrapper % ARRAY_LEN(window_bits)], 1, 0) == Z_OK);
    z.avail_out = (uInt)deflateBound(&z, text.len) + 64;
    z.next_out = (Bytef *)buf_reserve(out, z.avail_out);
    CHECK(deflate(&z, Z_FINISH) == Z_STREAM_END);
    buf_commit(out, z.total_out);
    deflateEnd(&z);
}

/* One message, in fragments of `size`, each followed by a ping. */
static void add_fragments(struct buf *out, struct slice text, size_t size)
{
    for (unsigned opcode = 2; text.len > 0; opcode = 0) {
        struct slice piece = take_piece(&text, size);
        const char header[] = { (char)(opcode | (text.len == 0 ? 0x80 : 0)), 126, (char)(piece.len >> 8),
                                (char)piece.len };
        buf_add(out, header, sizeof header);
        buf_add(out, piece.data, piece.len);
        buf_add_str(out, "\x89\x01p");
    }
}

static void add_grpc_message(struct buf *out, bool compressed, struct slice payload)
{
    const char prefix[] = { (char)compressed, 0, 0, (char)(payload.len >> 8), (char)payload.len };
    buf_add(out, prefix, sizeof prefix);
    buf_add(out, payload.data, payload.len);
}

static void add_field(struct http_head *head, const char *name, const char *value)
{
    http_fields_add(&head->fields, http_fields_keep(&head->fields, slice_of(name)),
                    http_fields_keep(&head->fields, slice_of(value)));
}

static void answer_range(const struct trial *trial, const struct http_head *request, struct http_head *head,
                         struct buf *sent, struct buf *wanted)
{
    struct slice asked = http_fields_get(&request->fields, "range"), from;
    uint64_t first, last;
    CHECK(slice_take_prefix(&asked, "bytes=") && slice_take_field(&asked, '-', &from));
    CHECK(slice_to_uint(from, UINT32_MAX, &first) && slice_to_uint(asked, UINT32_MAX, &last));
    last = MIN(last, trial->body.len - 1);
    AUTO_FREE char *part = xasprintf("bytes %zu-%zu/%zu", (size_t)first, (size_t)last, trial->body.len);
    head->status = 206;
    add_field(head, "Content-Range", part);
    buf_add(sent, trial->body.data + first, last + 1 - first);
    buf_add(wanted, trial->expected.data + trial->a, MIN(trial->b + 1, trial->body.len - trial->a));
}

static void answer(const struct trial *trial, const struct http_head *request, struct http_head *head, struct buf *sent,
                   struct buf *wanted)
{
    struct slice body = buf_slice(&trial->body), expected = buf_slice(&trial->expected);
    enum kind kind = trial->kind == HOSTILE ? GZIP + trial->a % 3 : trial->kind;
    *head = (struct http_head){ .status = kind == WEBSOCKET ? HTTP_SWITCHING : HTTP_OK, .has_body = true };
    head->has_length = kind == GZIP; /* without one, the outcome would depend on the clock */
    head->length = 1;
    if (kind == GZIP)
        add_field(head, "Content-Encoding", "gzip");
    if (kind == GRPC) {
        add_field(head, "Content-Type", "application/grpc");
        add_field(head, "grpc-encoding", "gzip");
    }

    AUTO_BUF struct buf packed = { 0 };
    if (trial->kind == RANGE) {
        answer_range(trial, request, head, sent, wanted);
    } else if (trial->kind == GZIP) {
        add_deflated(sent, body, trial->a);
        buf_add(wanted, expected.data, expected.len);
    } else if (trial->kind == WEBSOCKET) {
        add_fragments(sent, body, trial->a);
        add_fragments(wanted, expected, trial->a);
    } else if (trial->kind == GRPC) {
        add_deflated(&packed, body, trial->a);
        add_grpc_message(sent, trial->b % 2, trial->b % 2 ? buf_slice(&packed) : body);
        add_grpc_message(wanted, false, expected);
    } else {
        buf_add(sent, body.data, body.len);
        buf_add(wanted, expected.data, expected.len);
    }
}

/* False if the filter has failed. */
static bool deliver(const struct trial *trial, struct mask_filter *filter, struct slice sent, struct flow *out,
                    struct buf *got)
{
    struct flow *in = mask_filter_input(filter);
    in->started = true;
    while (!in->ended) {
        struct slice piece = take_piece(&sent, trial->step);
        queue_add(&in->body, piece);
        in->ended = sent.len == 0;
        struct mask_result result;
        do {
            result = mask_filter_run(filter, trial->masker, out);
            buf_add(got, queue_slice(&out->body).data, out->body.len);
            queue_clear(&out->body);
        } while (result.outcome == MASK_GOES_ON && result.wait_ms == 0 && !out->ended);
        if (result.outcome != MASK_GOES_ON)
            return false;

        /* No secret holds a line end, so an event is never kept waiting. */
        if (trial->kind == PLAIN && piece.len > 0 && piece.data[piece.len - 1] == '\n')
            CHECK(got->len == trial->body.len - sent.len);
    }
    CHECK(out->ended);
    return true;
}

static bool mask_binary(const struct trial *trial, struct slice writable)
{
    struct mask_progress progress = { 0 };
    masker_apply(trial->masker, (char *)writable.data, writable.len, true, &progress);
    return progress.found;
}

static void run(const struct trial *trial)
{
    CLEANUP(http_head_free) struct http_head request = { .method = slice_of("GET"), .upgrade = slice_of("websocket") };
    CLEANUP(flow_free) struct flow out = { 0 };
    AUTO_BUF struct buf sent = { 0 }, wanted = { 0 }, got = { 0 };
    AUTO_FREE char *range = xasprintf("bytes=%u-%u", trial->a, trial->a + trial->b);
    if (trial->kind == RANGE)
        add_field(&request, "Range", range);
    struct mask_filter *filter = mask_filter_new(trial->masker, &request);
    struct http_head *head = &mask_filter_input(filter)->head;
    answer(trial, &request, head, &sent, &wanted);

    /* A secret that the fuzzer has taken from a header, or from gRPC's framing, rightly spoils that. */
    struct slice framing = { buf_str(&wanted), trial->kind == GRPC ? wanted.len : 0 };
    bool spoils = mask_head(trial->masker, head) || (framing.len > 0 && mask_binary(trial, framing));
    bool whole = deliver(trial, filter, buf_slice(&sent), &out, &got);
    mask_filter_free(filter);
    if (trial->kind == HOSTILE || spoils)
        return;

    CHECK(whole);
    bool as_stored = http_fields_get(&out.head.fields, "content-encoding").data;
    if (as_stored) {
        CHECK(slice_equal(buf_slice(&trial->body), buf_slice(&trial->expected)));
        mask_binary(trial, buf_slice(&sent));
    }
    CHECK(slice_equal(buf_slice(&got), buf_slice(as_stored ? &sent : &wanted)));
}

void fuzz(struct slice input)
{
    struct trial trial = { .masker = masker_new() };
    trial.kind = take_choice(&input, KIND_COUNT);
    trial.step = take_choice(&input, 256);
    trial.a = take_choice(&input, 256);
    trial.b = take_choice(&input, 256);
    TABLE_EACH(secret, trial.secrets)
        *secret = take_secret(&input);
    prepare(&trial, input);
    if (trial.kind == RANGE && trial.body.len == 0)
        trial.kind = PLAIN;
    if (trial.kind == RANGE)
        trial.a = (unsigned)((size_t)trial.a * 8 % trial.body.len);
    run(&trial);

    masker_free(trial.masker);
    TABLE_EACH(secret, trial.secrets)
        free(*secret);
    buf_free(&trial.body);
    buf_free(&trial.expected);
}
