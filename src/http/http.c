#include "http/http.h"

#include "base/alloc.h"
#include "base/secrecy.h"
#include "http/bounds.h"
#include "policy/override.h"

enum {
    BLOCK_BYTES = 960,
    FIRST_FIELDS = 24,
};

struct http_block {
    struct http_block *next;
    size_t left;
    char bytes[];
};

void http_fields_free(struct http_fields *fields)
{
    while (fields->blocks) {
        struct http_block *block = fields->blocks;
        fields->blocks = block->next;
        free_wiped(block);
    }
    free(fields->items);
    *fields = (struct http_fields){ 0 };
}

struct slice http_fields_keep(struct http_fields *fields, struct slice text)
{
    struct http_block *block = fields->blocks;
    if (!block || block->left < text.len) {
        size_t size = MAX(text.len, BLOCK_BYTES);
        block = xmalloc(sizeof *block + size);
        *block = (struct http_block){ fields->blocks, size };
        fields->blocks = block;
    }
    block->left -= text.len;
    return (struct slice){ memcpy(block->bytes + block->left, text.data ?: "", text.len), text.len };
}

void http_fields_add(struct http_fields *fields, struct slice name, struct slice value)
{
    if (fields->count == fields->capacity) {
        fields->capacity = MAX(fields->capacity * 2, FIRST_FIELDS);
        fields->items = xreallocarray(fields->items, fields->capacity, sizeof *fields->items);
    }
    fields->items[fields->count++] = (struct http_field){ name, value };
}

struct slice http_fields_get(const struct http_fields *fields, const char *name)
{
    struct slice wanted = slice_of(name);
    FIELDS_EACH(field, fields)
        if (slice_equal_nocase(field->name, wanted))
            return field->value;
    return (struct slice){ 0 };
}

void http_fields_remove(struct http_fields *fields, struct slice name)
{
    size_t kept = 0;
    FIELDS_EACH(field, fields)
        if (!slice_equal_nocase(field->name, name))
            fields->items[kept++] = *field;
    fields->count = kept;
}

void http_head_free(struct http_head *head)
{
    http_fields_free(&head->fields);
    *head = (struct http_head){ 0 };
}

struct hop_reader {
    struct http_head *head;
    bool has_host;
    struct http_fields options; /* the values of Connection, as names */
};

/* Some clients write the default port in the target and not in Host, or the reverse. */
static bool is_same_authority(struct slice a, struct slice b)
{
    struct slice longer = a.len > b.len ? a : b;
    struct slice shorter = a.len > b.len ? b : a;
    struct slice start;
    if (!slice_take(&longer, shorter.len, &start) || !slice_equal_nocase(start, shorter))
        return false;
    return longer.len == 0 || slice_is(longer, ":80") || slice_is(longer, ":443");
}

static const char *take_host(struct hop_reader *reader, struct slice value)
{
    struct http_head *head = reader->head;
    if (reader->has_host)
        return "it has two Host headers";
    reader->has_host = true;
    if (head->authority.len == 0) {
        head->authority = value;
        return NULL;
    }
    if (slice_is(head->method, "CONNECT"))
        return NULL;
    if (is_same_authority(value, head->authority))
        head->authority = value;
    else if (head->is_for_proxy && value.len > 0)
        head->site = value;
    else
        return "its Host header and its target differ";
    return NULL;
}

static const char *take_length(struct hop_reader *reader, struct slice value)
{
    struct http_head *head = reader->head;
    uint64_t length;
    if (!slice_to_uint(value, INT64_MAX, &length))
        return "its Content-Length is not a number";
    /* An origin may repeat the same length. The sandbox may not. */
    bool is_request = head->status == 0;
    if (head->has_length && (is_request || head->length != length))
        return "it has two Content-Length headers";
    head->has_length = true;
    head->length = length;
    return NULL;
}

static const char *take_coding(struct hop_reader *reader, struct slice value)
{
    if (reader->head->chunked || reader->head->http10 || !slice_is_nocase(value, "chunked"))
        return "its Transfer-Encoding is not a single \"chunked\" in HTTP/1.1";
    reader->head->chunked = true;
    return NULL;
}

static const char *take_connection(struct hop_reader *reader, struct slice value)
{
    for (struct slice option; slice_take_field(&value, ',', &option);) {
        option = slice_trim(option);
        if (slice_is_nocase(option, "close"))
            reader->head->last = true;
        else if (reader->options.count == LIMIT_CONNECTION_OPTIONS)
            return "its Connection header is over the limit of 24 options";
        else if (!slice_is_nocase(option, "keep-alive"))
            http_fields_add(&reader->options, option, option);
    }
    return NULL;
}

static const char *take_te(struct hop_reader *reader, struct slice value)
{
    for (struct slice coding; slice_take_field(&value, ',', &coding);)
        reader->head->accepts_trailers |= slice_is_nocase(slice_trim(coding), "trailers");
    return NULL;
}

static const char *take_upgrade(struct hop_reader *reader, struct slice value)
{
    reader->head->upgrade = value;
    return NULL;
}

static const struct hop_field {
    struct slice name;
    const char *(*take)(struct hop_reader *reader, struct slice value);
} hop_fields[] = {
    { SLICE_LITERAL("host"), take_host },
    { SLICE_LITERAL("content-length"), take_length },
    { SLICE_LITERAL("transfer-encoding"), take_coding },
    { SLICE_LITERAL("connection"), take_connection },
    { SLICE_LITERAL("te"), take_te },
    { SLICE_LITERAL("upgrade"), take_upgrade },
    { SLICE_LITERAL("keep-alive") },
    { SLICE_LITERAL("http2-settings") },
    { SLICE_LITERAL("proxy-connection") },
    { SLICE_LITERAL("proxy-authorization") },
};

static const struct hop_field *find_hop_field(struct slice name)
{
    TABLE_EACH(hop, hop_fields)
        if (slice_equal_nocase(hop->name, name))
            return hop;
    return NULL;
}

const char *http_head_take_hop_fields(struct http_head *head)
{
    struct hop_reader reader = { .head = head };
    const char *problem = NULL;
    size_t kept = 0;
    FIELDS_EACH(field, &head->fields) {
        const struct hop_field *hop = find_hop_field(field->name);
        if (!hop)
            head->fields.items[kept++] = *field;
        else if (hop->take && !problem)
            problem = hop->take(&reader, field->value);
    }
    head->fields.count = kept;

    if (!http_fields_get(&reader.options, "upgrade").data)
        head->upgrade = (struct slice){ 0 };
    FIELDS_EACH(option, &reader.options)
        http_fields_remove(&head->fields, option->name);
    http_fields_free(&reader.options);

    if (!problem && head->chunked && head->has_length)
        return "it has both Content-Length and Transfer-Encoding";
    return problem;
}

void http_trailers_drop_unsafe(struct http_fields *trailers)
{
    size_t kept = 0;
    FIELDS_EACH(field, trailers)
        if (!find_hop_field(field->name) && !slice_is_nocase(field->name, "authorization") &&
            override_of(field->name) == OVERRIDES_NOTHING)
            trailers->items[kept++] = *field;
    trailers->count = kept;
}

bool http_is_token(struct slice text)
{
    for (size_t i = 0; i < text.len; i++) {
        char c = text.data[i];
        bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-';
        if (!plain && (c == '\0' || !strchr("!#$%&'*+.^_`|~", c)))
            return false;
    }
    return text.len > 0;
}

static bool is_control(char c)
{
    return (unsigned char)c < ' ' || c == '\x7f';
}

/* Whether eight bytes all lie from ' ' to '~': the top bit of any other is set in one of the three terms. */
static bool is_printable_word(const char *bytes)
{
    const uint64_t ones = UINT64_MAX / UINT8_MAX;
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return ((word | (word - ones * ' ') | (word + ones)) & ones * 0x80) == 0;
}

bool http_is_field_value(struct slice text)
{
    size_t i = 0;
    while (i + sizeof(uint64_t) <= text.len && is_printable_word(text.data + i))
        i += sizeof(uint64_t);
    for (; i < text.len; i++)
        if (is_control(text.data[i]) && text.data[i] != '\t')
            return false;
    return true;
}

bool http_is_target(struct slice text)
{
    for (size_t i = 0; i < text.len; i++)
        if (is_control(text.data[i]) || text.data[i] == ' ')
            return false;
    return text.len > 0;
}

bool http_is_idempotent(struct slice method)
{
    static const char *const methods[] = { "GET", "HEAD", "OPTIONS", "PUT", "DELETE" };
    TABLE_EACH(name, methods)
        if (slice_is(method, *name))
            return true;
    return false;
}

bool http_response_has_body(struct slice method, unsigned status)
{
    return status >= HTTP_OK && status != HTTP_NO_CONTENT && status != HTTP_NOT_MODIFIED && !slice_is(method, "HEAD");
}
