/*
 * Most bytes are never looked at. Call the first `window` bytes of a match its head. Four bytes are sampled every so
 * often that each head holds one sample, and most samples have a byte that no match could. If a head has no escape,
 * its sample is in a table. If it has one, memchr() finds that escape near the sample. Only the positions just before
 * such a hit are compared with the texts.
 */
#include "credential/masker.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/secrecy.h"
#include "credential/escape.h"

enum {
    GRAM_BYTES = 4,
    GRAM_HASH_BITS = 18,
    WIDEST_WINDOW = 32,
    SHORTEST_SKIP = 128, /* searching fewer bytes costs less than another call of memchr() */
};

struct text {
    struct text *next; /* with the same first character */
    size_t len;
    bool is_token; /* it has only the characters of base64 and of bearer tokens */
    unsigned char folded[];
};

struct masker {
    struct text *texts[UINT8_MAX + 1];
    unsigned char fold[UINT8_MAX + 1];
    bool in_head[UINT8_MAX + 1];
    bool in_match[UINT8_MAX + 1]; /* whether the byte can be part of any match */
    uint8_t grams[(1 << GRAM_HASH_BITS) / 8];
    size_t window;
    size_t longest;
};

struct span {
    size_t start, end;
};

struct search {
    const struct masker *masker;
    struct slice bytes;
    const struct mask_progress *progress;
    struct span *matches;
    size_t count, capacity;
};

/* How some bytes compare with the start of one text. */
struct comparison {
    size_t agreed; /* characters */
    size_t len;    /* of the longest whole match, or 0 */
    bool open;     /* more bytes could make a match, or a longer one */
};

struct masker *masker_new(void)
{
    struct masker *masker = xcalloc(1, sizeof *masker);
    for (size_t c = 0; c < ARRAY_LEN(masker->fold); c++)
        masker->fold[c] = (unsigned char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
    masker->fold['-'] = '+';
    masker->fold['_'] = '/';
    masker->window = WIDEST_WINDOW;
    return masker;
}

void masker_free(struct masker *masker)
{
    if (!masker)
        return;
    TABLE_EACH(list, masker->texts) {
        while (*list) {
            struct text *text = *list;
            *list = text->next;
            free_wiped(text);
        }
    }
    free_wiped(masker);
}

static bool is_token_character(unsigned char c)
{
    return isalnum(c) || (c && strchr("-_.+/=~", c));
}

static uint32_t hash_gram(const struct masker *masker, const unsigned char *at)
{
    const unsigned char *fold = masker->fold;
    uint32_t gram =
        fold[at[0]] | (uint32_t)fold[at[1]] << 8 | (uint32_t)fold[at[2]] << 16 | (uint32_t)fold[at[3]] << 24;
    return gram * UINT32_C(0x9e3779b1) >> (32 - GRAM_HASH_BITS);
}

void masker_add(struct masker *masker, struct slice given)
{
    if (given.len < MASK_SHORTEST_WORD)
        return;
    struct text *text = xmalloc(sizeof *text + given.len);
    struct text **list = &masker->texts[masker->fold[(unsigned char)given.data[0]]];
    *text = (struct text){ *list, given.len, true };
    *list = text;
    for (size_t i = 0; i < given.len; i++) {
        text->folded[i] = masker->fold[(unsigned char)given.data[i]];
        text->is_token &= is_token_character(text->folded[i]);
    }

    for (unsigned char c = ' '; isprint(c); c++)
        masker->in_match[c] |=
            !text->is_token || is_token_character(c) || escape_starts_with(c) || c == '#' || c == ';';
    masker->longest = MAX(masker->longest, text->len);
    masker->window = MIN(masker->window, text->len);
    for (size_t i = 0; i < masker->window; i++)
        masker->in_head[text->folded[i]] = true;
    for (size_t i = 0; i + GRAM_BYTES <= masker->window; i++) {
        uint32_t hash = hash_gram(masker, text->folded + i);
        masker->grams[hash / 8] |= (uint8_t)(1 << hash % 8);
    }
}

size_t masker_reach(const struct masker *masker)
{
    return masker->longest * ESCAPE_MAX_BYTES + 1; /* the byte after a word shows that it has ended */
}

static bool is_word(const struct text *text)
{
    return text->len < MASK_SHORTEST;
}

static struct slice from(struct slice bytes, size_t start)
{
    return (struct slice){ bytes.data + start, bytes.len - start };
}

static struct reading first_byte(struct slice bytes)
{
    return (struct reading){ (unsigned char)bytes.data[0], 1 };
}

/* Bit N is set if the first N bytes can be read as `wanted`. */
static uint64_t ways_to_read(const struct masker *masker, struct slice bytes, unsigned char wanted, bool *open)
{
    if (bytes.len == 0) {
        *open = true;
        return 0;
    }
    struct reading reading = first_byte(bytes);
    uint64_t ways = 0;
    enum escape_step step;
    do {
        if (masker->fold[reading.c] == wanted)
            ways |= UINT64_C(1) << reading.len;
        step = escape_starts_with(reading.c) ? escape_extend(bytes, &reading) : ESCAPE_NONE;
    } while (step == ESCAPE_READ);
    *open |= step == ESCAPE_CUT;
    return ways;
}

/*
 * Where a text has a "%", the bytes "%25" may stand for that or for three characters. All readings are followed at
 * once: bit N of `ends` says that one of them has come to `base + N`.
 */
static struct comparison compare(const struct masker *masker, const struct text *text, struct slice bytes)
{
    struct comparison result = { 0 };
    size_t base = 0;
    uint64_t ends = 1;
    for (; result.agreed < text->len; result.agreed++) {
        uint64_t next = 0;
        for (; ends; ends &= ends - 1) {
            size_t offset = (size_t)__builtin_ctzll(ends);
            next |= ways_to_read(masker, from(bytes, base + offset), text->folded[result.agreed], &result.open)
                    << offset;
        }
        if (!next)
            return result;
        size_t nearest = (size_t)__builtin_ctzll(next);
        base += nearest;
        ends = next >> nearest;
    }
    for (; ends; ends &= ends - 1) {
        size_t end = base + (size_t)__builtin_ctzll(ends);
        result.open |= is_word(text) && end == bytes.len;
        if (!is_word(text) || end == bytes.len || !isalnum((unsigned char)bytes.data[end]))
            result.len = end;
    }
    return result;
}

static bool can_start_at(const struct search *search, const struct text *text, size_t start)
{
    if (!is_word(text))
        return true;
    bool in_word = start > 0 ? isalnum((unsigned char)search->bytes.data[start - 1]) : search->progress->in_word;
    return search->progress->is_text && !in_word;
}

static void add_match(struct search *search, struct span match)
{
    if (search->count == search->capacity) {
        search->capacity = MAX(2 * search->capacity, 8);
        search->matches = xreallocarray(search->matches, search->capacity, sizeof match);
    }
    search->matches[search->count++] = match;
}

static void match_at(struct search *search, size_t start)
{
    const struct masker *masker = search->masker;
    struct slice bytes = from(search->bytes, start);
    struct reading reading = first_byte(bytes);
    size_t len = 0;
    do {
        for (const struct text *text = masker->texts[masker->fold[reading.c]]; text; text = text->next) {
            if (!can_start_at(search, text, start))
                continue;
            struct comparison comparison = compare(masker, text, bytes);
            len = MAX(len, comparison.len);
        }
    } while (escape_starts_with(reading.c) && escape_extend(bytes, &reading) == ESCAPE_READ);
    if (len > 0)
        add_match(search, (struct span){ start, start + len });
}

/* Tries each start of a head that would hold `hit`, except those before `*untried`. */
static void match_before(struct search *search, size_t hit, size_t *untried)
{
    size_t earliest = hit - MIN(hit, search->masker->window - 1);
    for (size_t start = MAX(earliest, *untried); start <= hit; start++)
        match_at(search, start);
    *untried = hit + 1;
}

/* `bytes` has two at least, and starts with a character that opens an escape. */
static bool escapes_a_head_character(const struct masker *masker, struct slice bytes)
{
    /* These four tests only save time, on what JSON and URLs are full of: \", \n, %20 and &page=, in that order. */
    char opener = bytes.data[0], next = bytes.data[1];
    if (!masker->in_match[(unsigned char)next])
        return false;
    if (opener == '\\' && next >= 'a' && next < 'u')
        return false;
    if (opener == '%' && next == '2' && bytes.len > 2 && bytes.data[2] == '0' && !masker->in_head[' '])
        return false;
    if (opener == '&' && !memchr(bytes.data, ';', MIN(bytes.len, ESCAPE_MAX_BYTES)))
        return false;

    struct reading reading = first_byte(bytes);
    while (escape_extend(bytes, &reading) == ESCAPE_READ)
        if (masker->in_head[masker->fold[reading.c]])
            return true;
    return false;
}

static void find_escaped_heads(struct search *search, struct span within)
{
    static const char openers[] = { '\\', '%', '&' };
    const char *data = search->bytes.data, *end = data + MIN(within.end, search->bytes.len - 1);
    TABLE_EACH(opener, openers) {
        size_t untried = 0;
        for (const char *at = data + within.start; at < end && (at = memchr(at, *opener, (size_t)(end - at))); at++)
            if (escapes_a_head_character(search->masker, from(search->bytes, (size_t)(at - data))))
                match_before(search, (size_t)(at - data), &untried);
    }
}

static void find_matches(struct search *search)
{
    const struct masker *masker = search->masker;
    const unsigned char *data = (const unsigned char *)search->bytes.data;
    const bool *in_match = masker->in_match;
    size_t len = search->bytes.len, window = masker->window, stride = window - GRAM_BYTES + 1, untried = 0;
    struct span near = { 0 }; /* the neighbourhood of the latest samples that could lie in a match */
    for (size_t at = stride - 1; at + GRAM_BYTES <= len; at += stride) {
        if (!(in_match[data[at]] & in_match[data[at + 1]] & in_match[data[at + 2]] & in_match[data[at + 3]]))
            continue;
        uint32_t hash = hash_gram(masker, data + at);
        if (masker->grams[hash / 8] & 1 << hash % 8)
            match_before(search, at, &untried);

        size_t start = at - (stride - 1);
        if (start > near.end + SHORTEST_SKIP) {
            find_escaped_heads(search, near);
            near.start = start;
        }
        near.end = at + window;
    }
    find_escaped_heads(search, near);
}

/* Whether the bytes could be an unfinished secret of the same length and alphabet as `text`. */
static bool resembles_start(const struct text *text, struct slice bytes)
{
    for (size_t count = 0; count < text->len; count++) {
        if (bytes.len == 0)
            return true;
        struct reading reading = first_byte(bytes);
        enum escape_step step;
        do
            step = escape_extend(bytes, &reading);
        while (step == ESCAPE_READ);
        if (step == ESCAPE_CUT)
            return true;
        if (text->is_token && !is_token_character(reading.c))
            return false;
        bytes = from(bytes, reading.len);
    }
    return false;
}

static bool is_undecided(const struct search *search, size_t start)
{
    const struct masker *masker = search->masker;
    struct slice bytes = from(search->bytes, start);
    struct reading reading = first_byte(bytes);
    enum escape_step step;
    do {
        for (const struct text *text = masker->texts[masker->fold[reading.c]]; text; text = text->next) {
            if (!can_start_at(search, text, start))
                continue;
            struct comparison comparison = compare(masker, text, bytes);
            if (comparison.open || (comparison.agreed >= MASK_OPENING && resembles_start(text, bytes)))
                return true;
        }
        step = escape_extend(bytes, &reading);
    } while (step == ESCAPE_READ);
    return step == ESCAPE_CUT;
}

static size_t count_settled(const struct search *search)
{
    const struct masker *masker = search->masker;
    struct slice bytes = search->bytes;
    size_t earliest = bytes.len - MIN(bytes.len, masker_reach(masker)), start = bytes.len;
    while (start > earliest && masker->in_match[(unsigned char)bytes.data[start - 1]])
        start--;
    while (start < bytes.len && !is_undecided(search, start))
        start++;
    return start;
}

size_t masker_apply(const struct masker *masker, char *data, size_t len, bool last, struct mask_progress *progress)
{
    /* Nothing can match in so few bytes. Most headers' names and values end here. */
    if (last && len < masker->window && progress->owed == 0) {
        progress->in_word = false;
        return len;
    }
    struct search search = { masker, { data, len }, progress };
    if (masker->longest > 0 && len >= masker->window)
        find_matches(&search);
    size_t settled = last ? len : count_settled(&search);
    if (settled > 0 || last)
        progress->in_word = !last && isalnum((unsigned char)data[settled - 1]);

    /* Matches may overlap, and overwriting one would hide the next. So nothing is overwritten until all are found. */
    size_t furthest = progress->owed;
    if (furthest > 0)
        memset(data, MASK_BYTE, MIN(furthest, settled));
    for (size_t i = 0; i < search.count; i++) {
        struct span match = search.matches[i];
        if (match.start >= settled)
            continue;
        memset(data + match.start, MASK_BYTE, MIN(match.end, settled) - match.start);
        furthest = MAX(furthest, match.end);
        progress->found = true;
    }
    progress->owed = furthest - MIN(furthest, settled);
    free(search.matches);
    return settled;
}
