#include "proxy/mask/range.h"

#include <inttypes.h>

#include "base/alloc.h"

#define MAX_POSITION (UINT64_C(1) << 62)
#define UNKNOWN UINT64_MAX

enum {
    HTTP_PARTIAL = 206,
    HTTP_BAD_RANGE = 416,
};

/* Azure's clients send the first, which takes precedence there. */
static const char *const range_headers[] = { "x-ms-range", "range" };

/* A Content-Range. */
struct part {
    uint64_t first, last, total;
};

static bool take_word_nocase(struct slice *text, const char *word)
{
    struct slice rest = *text, start;
    if (!slice_take(&rest, strlen(word), &start) || !slice_is_nocase(start, word))
        return false;
    *text = rest;
    return true;
}

static void set_field(struct http_fields *fields, const char *name, char *owned)
{
    http_fields_remove(fields, slice_of(name));
    http_fields_add(fields, slice_of(name), http_fields_keep(fields, slice_of(owned)));
    free(owned);
}

/* What follows "bytes". */
static bool parse_request(struct slice text, struct mask_range *range)
{
    struct slice first;
    if (!slice_take_prefix(&text, "=") || !memchr(text.data, '-', text.len) || !slice_take_field(&text, '-', &first))
        return false;
    first = slice_trim(first);
    range->is_suffix = first.len == 0;
    range->last = UNKNOWN;
    if (range->is_suffix)
        return slice_to_uint(text, MAX_POSITION, &range->last);
    if (!slice_to_uint(first, MAX_POSITION, &range->first))
        return false;
    if (text.len > 0 && !slice_to_uint(text, UINT64_MAX, &range->last))
        return false;
    if (range->last > MAX_POSITION)
        range->last = UNKNOWN;
    return range->first <= range->last;
}

static char *describe_widened(const struct mask_range *range)
{
    uint64_t first = range->first - MIN(range->first, range->margin);
    if (range->is_suffix)
        return xasprintf("bytes=-%" PRIu64, range->last + range->margin);
    if (range->last == UNKNOWN)
        return xasprintf("bytes=%" PRIu64 "-", first);
    return xasprintf("bytes=%" PRIu64 "-%" PRIu64, first, range->last + range->margin);
}

void mask_range_widen(struct mask_range *range, struct http_head *request, uint64_t margin)
{
    /* With these methods, some APIs take the header for the place to write to. */
    if (slice_is(request->method, "PUT") || slice_is(request->method, "PATCH"))
        return;
    range->margin = margin;
    TABLE_EACH(header, range_headers) {
        struct slice value = http_fields_get(&request->fields, *header);
        if (!take_word_nocase(&value, "bytes"))
            continue;
        http_fields_remove(&request->fields, slice_of(*header));
        if (!range->header && parse_request(value, range)) {
            range->header = *header;
            set_field(&request->fields, *header, describe_widened(range));
        }
    }
}

bool mask_range_widen_fully(const struct mask_range *range, struct http_head *request)
{
    if (range->header)
        set_field(&request->fields, range->header, xstrdup("bytes=0-"));
    return range->header;
}

static bool parse_part(const struct http_head *response, struct part *ret)
{
    struct slice text = http_fields_get(&response->fields, "content-range"), first, last;
    ret->total = UNKNOWN;
    return take_word_nocase(&text, "bytes ") && slice_take_field(&text, '-', &first) &&
           slice_take_field(&text, '/', &last) && slice_to_uint(first, MAX_POSITION, &ret->first) &&
           slice_to_uint(last, MAX_POSITION, &ret->last) &&
           (slice_is(text, "*") || slice_to_uint(text, MAX_POSITION, &ret->total)) && ret->first <= ret->last &&
           ret->last < ret->total;
}

/* Other units, such as the items of a list, cut no value in two. */
bool mask_range_is_partial(const struct http_head *response)
{
    if (response->status != HTTP_PARTIAL)
        return false;
    struct part part;
    if (parse_part(response, &part))
        return part.first > 0 || part.last + 1 < part.total;
    struct slice unit = http_fields_get(&response->fields, "content-range");
    struct slice type = http_fields_get(&response->fields, "content-type");
    return take_word_nocase(&unit, "bytes") || take_word_nocase(&type, "multipart/");
}

static void answer_with(struct mask_range *range, struct http_head *response, uint64_t len, char *content_range)
{
    /* These are of the widened part. */
    static const char *const digests[] = { "content-md5", "content-digest", "x-ms-content-crc64" };
    TABLE_EACH(name, digests)
        http_fields_remove(&response->fields, slice_of(*name));
    set_field(&response->fields, "Content-Range", content_range);
    response->has_length = true;
    response->length = len;
    range->trims = true;
    range->left = response->has_body ? len : 0;
}

const char *mask_range_narrow(struct mask_range *range, struct http_head *response)
{
    static const char unsafe[] = "it is a part that could cut a secret in two; ask for one range of bytes, with Range";
    struct part part;
    if (response->status != HTTP_PARTIAL || !range->header)
        return mask_range_is_partial(response) ? unsafe : NULL;
    if (!parse_part(response, &part) || (range->is_suffix && part.total == UNKNOWN))
        return unsafe;

    uint64_t first = range->is_suffix ? part.total - MIN(range->last, part.total) : range->first;
    if (first >= part.total) {
        response->status = HTTP_BAD_RANGE;
        response->reason = slice_of("Range Not Satisfiable");
        http_fields_remove(&response->fields, slice_of("content-encoding"));
        answer_with(range, response, 0, xasprintf("bytes */%" PRIu64, part.total));
        return NULL;
    }

    /* An origin may give less than it was asked for. Then so does the proxy. */
    uint64_t safe_first = part.first == 0 ? 0 : part.first + range->margin;
    uint64_t safe_end = part.last + 1 - (part.last + 1 == part.total ? 0 : MIN(part.last + 1, range->margin));
    if (first < safe_first || first >= safe_end)
        return unsafe;
    uint64_t last = MIN(range->is_suffix ? UNKNOWN : range->last, safe_end - 1);
    AUTO_FREE char *total = part.total == UNKNOWN ? xstrdup("*") : xasprintf("%" PRIu64, part.total);
    answer_with(range, response, last + 1 - first, xasprintf("bytes %" PRIu64 "-%" PRIu64 "/%s", first, last, total));
    range->skip = first - part.first;
    return NULL;
}

void mask_range_trim(struct mask_range *range, struct queue *in, struct queue *out)
{
    size_t skipped = MIN(range->skip, in->len);
    queue_drop(in, skipped);
    range->skip -= skipped;
    size_t wanted = range->trims ? MIN(range->left, in->len) : in->len;
    queue_move(out, in, wanted);
    range->left -= range->trims ? wanted : 0;
    queue_clear(in);
}
