#include "git/index.h"

#include <limits.h>
#include <sha1.h>
#include <sha2.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/text.h"
#include "git/config.h"

enum {
    MODE_OFFSET = 24,
    SIZE_OFFSET = 36,
    STAT_BYTES = 40,

    ASSUME_UNCHANGED = 0x8000,
    EXTENDED = 0x4000,
    STAGE_SHIFT = 12,
    NAME_LENGTH = 0xfff,
    /* In the extended flags. */
    SKIP_WORKTREE = 0x4000,
    INTENT_TO_ADD = 0x2000,

    /* Git makes no use of a submodule's size, so that field tells our flag from the user's. */
    FENCE_MARK = 0x6b626f78,
    /* Version 4 can name a long path in a few bytes. */
    MAX_PATH_BYTES = 1 << 29,
};

void git_index_free(struct git_index *index)
{
    free(index->entries);
    buf_free(&index->paths);
    buf_free(&index->extensions);
    *index = (struct git_index){ 0 };
}

size_t git_hash_bytes(const json_t *settings)
{
    return streq(git_config_last(settings, "extensions.objectformat"), "sha256") ? GIT_SHA256_BYTES : GIT_SHA1_BYTES;
}

static uint32_t number_at(const char *bytes)
{
    uint32_t number;
    memcpy(&number, bytes, sizeof number);
    return be32toh(number);
}

/* Version 4 stores how much of the previous path to drop. */
static bool take_dropped(struct slice *in, size_t *ret)
{
    size_t number = 0;
    for (uint32_t byte; number < PATH_MAX && slice_take_uint(in, 1, &byte); number++) {
        number = number << 7 | (byte & 0x7f);
        *ret = number;
        if (!(byte & 0x80))
            return true;
    }
    return false;
}

/* `last` is the length of the path before, and then of this one. */
static bool take_path(struct slice *in, struct git_index *index, size_t *last)
{
    size_t dropped = *last;
    if (index->version == 4 && (!take_dropped(in, &dropped) || dropped > *last))
        return false;
    size_t kept = *last - dropped;
    const char *end = in->len > 0 ? memchr(in->data, '\0', in->len) : NULL;
    struct slice rest;
    if (!end || !slice_take(in, (size_t)(end - in->data) + 1, &rest) || index->paths.len > MAX_PATH_BYTES)
        return false;
    char *path = buf_reserve(&index->paths, kept + rest.len);
    if (kept > 0)
        memcpy(path, path - *last - 1, kept);
    memcpy(path + kept, rest.data, rest.len);
    buf_commit(&index->paths, kept + rest.len);
    *last = kept + rest.len - 1;
    return true;
}

static bool take_entry(struct slice *in, struct git_index *index, size_t *last, struct git_entry *ret)
{
    size_t before = in->len, path = index->paths.len;
    struct slice fixed, padding;
    uint32_t flags, extended = 0;
    if (!slice_take(in, STAT_BYTES + index->hash_bytes, &fixed) || !slice_take_uint(in, 2, &flags))
        return false;
    if ((flags & EXTENDED) && !slice_take_uint(in, 2, &extended))
        return false;
    /* Git goes by the stated length, so where that is wrong it would read other entries than we do. */
    if (!take_path(in, index, last) || (flags & NAME_LENGTH) != MIN(*last, NAME_LENGTH))
        return false;
    *ret = (struct git_entry){
        .fixed = fixed.data,
        .path = path,
        .mode = number_at(fixed.data + MODE_OFFSET),
        .size = number_at(fixed.data + SIZE_OFFSET),
        .stage = flags >> STAGE_SHIFT & 3,
        .assume_unchanged = flags & ASSUME_UNCHANGED,
        .skip_worktree = extended & SKIP_WORKTREE,
        .intent_to_add = extended & INTENT_TO_ADD,
    };
    index->is_sparse = index->is_sparse || S_ISDIR(ret->mode);
    return index->version == 4 || slice_take(in, (8 - (before - in->len) % 8) % 8, &padding);
}

/* Those that hold offsets or positions are dropped. One whose name begins in lower case must be understood. */
static bool take_extension(struct slice *in, struct git_index *index)
{
    struct slice whole = *in, name, body;
    uint32_t size;
    if (!slice_take(in, 4, &name) || !slice_take_uint(in, 4, &size) || !slice_take(in, size, &body))
        return false;
    if (slice_is(name, "link")) {
        index->link = body;
        return body.len >= index->hash_bytes;
    }
    bool is_sparse = slice_is(name, "sdir");
    index->is_sparse = index->is_sparse || is_sparse;
    if (is_sparse || slice_is(name, "TREE") || slice_is(name, "REUC") || slice_is(name, "UNTR"))
        buf_add(&index->extensions, whole.data, whole.len - in->len);
    return is_sparse || (name.data[0] >= 'A' && name.data[0] <= 'Z');
}

bool git_index_parse(struct slice bytes, size_t hash_bytes, struct git_index *ret)
{
    *ret = (struct git_index){ .hash_bytes = hash_bytes };
    if (bytes.len < hash_bytes || bytes.len > GIT_MAX_INDEX_BYTES)
        return false;
    struct slice in = { bytes.data, bytes.len - hash_bytes };
    uint32_t count;
    if (!slice_take_prefix(&in, "DIRC") || !slice_take_uint(&in, 4, &ret->version) || !slice_take_uint(&in, 4, &count))
        return false;
    if (ret->version < 2 || ret->version > 4 || count > in.len / (STAT_BYTES + hash_bytes))
        return false;
    ret->entries = xcalloc((size_t)count + 1, sizeof *ret->entries);
    for (size_t last = 0; ret->count < count; ret->count++)
        if (!take_entry(&in, ret, &last, &ret->entries[ret->count]))
            return false;
    while (in.len > 0)
        if (!take_extension(&in, ret))
            return false;
    return true;
}

char *git_index_shared_name(const struct git_index *index)
{
    if (index->link.len == 0)
        return NULL;
    AUTO_FREE char *hex = text_hex(index->link.data, index->hash_bytes);
    return hex[strspn(hex, "0")] ? xasprintf("sharedindex.%s", hex) : NULL;
}

static bool take_word(struct slice *in, uint64_t *ret)
{
    uint32_t high, low;
    if (!slice_take_uint(in, 4, &high) || !slice_take_uint(in, 4, &low))
        return false;
    *ret = (uint64_t)high << 32 | low;
    return true;
}

static bool set_bits(bool *bits, size_t count, uint64_t first, uint64_t word)
{
    for (uint64_t at = first; word; at++, word >>= 1) {
        if (at >= count)
            return false;
        bits[at] = word & 1;
    }
    return true;
}

/* An EWAH bitmap. Each marker word stands for a run of equal words, and says how many literal words follow it. */
static bool take_bitmap(struct slice *in, bool *bits, size_t count)
{
    uint32_t ignored, word_count;
    struct slice words;
    if (!slice_take_uint(in, 4, &ignored) || !slice_take_uint(in, 4, &word_count) ||
        !slice_take(in, (size_t)word_count * 8, &words) || !slice_take_uint(in, 4, &ignored))
        return false;
    for (uint64_t marker, word, at = 0; take_word(&words, &marker);) {
        uint64_t run = marker >> 1 & UINT32_MAX;
        if (run > count / 64 + 1)
            return false;
        for (uint64_t i = 0; (marker & 1) && i < run; i++)
            if (!set_bits(bits, count, at + i * 64, UINT64_MAX))
                return false;
        at += run * 64;
        for (uint64_t literals = marker >> 33; literals > 0; literals--, at += 64)
            if (!take_word(&words, &word) || !set_bits(bits, count, at, word))
                return false;
    }
    return true;
}

static int by_path(const void *a, const void *b, void *index)
{
    const struct git_entry *first = a, *second = b;
    return strcmp(git_entry_path(index, first), git_entry_path(index, second))
               ?: (int)first->stage - (int)second->stage;
}

/* The first entries of a split index have no path. They replace those of the shared one that a bitmap names. */
bool git_index_join(struct git_index *index, struct slice shared)
{
    AUTO_GIT_INDEX struct git_index base = { 0 };
    if (index->link.len == 0 || !git_index_parse(shared, index->hash_bytes, &base) || base.link.len > 0)
        return false;
    AUTO_FREE bool *deleted = xcalloc(base.count + 1, 1), *replaced = xcalloc(base.count + 1, 1);
    struct slice maps = { index->link.data + index->hash_bytes, index->link.len - index->hash_bytes };
    if (maps.len > 0 && (!take_bitmap(&maps, deleted, base.count) || !take_bitmap(&maps, replaced, base.count)))
        return false;

    AUTO_FREE struct git_entry *all = xcalloc(base.count + index->count + 1, sizeof *all);
    size_t count = 0, own = 0;
    for (size_t i = 0; i < base.count; i++) {
        if (replaced[i] && own == index->count)
            return false;
        all[count] = replaced[i] ? index->entries[own++] : base.entries[i];
        all[count].path = index->paths.len + base.entries[i].path;
        count += !deleted[i];
    }
    while (own < index->count)
        all[count++] = index->entries[own++];
    buf_add(&index->paths, buf_str(&base.paths), base.paths.len);
    qsort_r(all, count, sizeof *all, by_path, index);
    free(index->entries);
    index->entries = take_ptr(&all);
    index->count = count;
    index->link = (struct slice){ 0 };
    return true;
}

static void add_number(struct buf *out, uint32_t number, size_t bytes)
{
    uint32_t big_endian = htobe32(number);
    buf_add(out, (const char *)&big_endian + sizeof big_endian - bytes, bytes);
}

static void add_compressed_path(struct buf *out, const char *previous, const char *path)
{
    size_t common = 0;
    while (path[common] && path[common] == previous[common])
        common++;
    size_t dropped = strlen(previous) - common;
    unsigned char digits[16];
    size_t at = sizeof digits - 1;
    digits[at] = dropped & 0x7f;
    while ((dropped >>= 7) > 0)
        digits[--at] = 0x80 | (--dropped & 0x7f);
    buf_add(out, digits + at, sizeof digits - at);
    buf_add(out, path + common, strlen(path + common) + 1);
}

static uint32_t extended_flags(const struct git_entry *entry)
{
    return (entry->skip_worktree ? SKIP_WORKTREE : 0) | (entry->intent_to_add ? INTENT_TO_ADD : 0);
}

static void add_entry(struct buf *out, const struct git_index *index, const struct git_entry *entry)
{
    const char *path = git_entry_path(index, entry);
    size_t start = out->len, len = strlen(path);
    uint32_t extended = extended_flags(entry);
    uint32_t flags = (entry->assume_unchanged ? ASSUME_UNCHANGED : 0) | (extended ? EXTENDED : 0);
    buf_add(out, entry->fixed, SIZE_OFFSET);
    add_number(out, entry->size, 4);
    buf_add(out, entry->fixed + STAT_BYTES, index->hash_bytes);
    add_number(out, flags | entry->stage << STAGE_SHIFT | (uint32_t)MIN(len, NAME_LENGTH), 2);
    if (extended)
        add_number(out, extended, 2);
    if (index->version == 4) {
        add_compressed_path(out, entry == index->entries ? "" : git_entry_path(index, entry - 1), path);
        return;
    }
    static const char padding[8];
    buf_add(out, path, len);
    buf_add(out, padding, 8 - (out->len - start) % 8);
}

static void add_checksum(struct buf *out, size_t start, size_t hash_bytes)
{
    uint8_t sum[GIT_SHA256_BYTES];
    const uint8_t *bytes = (const uint8_t *)out->data + start;
    if (hash_bytes == GIT_SHA1_BYTES) {
        SHA1_CTX context;
        SHA1Init(&context);
        SHA1Update(&context, bytes, out->len - start);
        SHA1Final(sum, &context);
    } else {
        SHA2_CTX context;
        SHA256Init(&context);
        SHA256Update(&context, bytes, out->len - start);
        SHA256Final(sum, &context);
    }
    buf_add(out, sum, hash_bytes);
}

void git_index_write(const struct git_index *index, struct buf *out)
{
    uint32_t version = index->version == 4 ? 4 : 2;
    for (size_t i = 0; version == 2 && i < index->count; i++)
        if (extended_flags(&index->entries[i]))
            version = 3;
    size_t start = out->len;
    buf_add_str(out, "DIRC");
    add_number(out, version, 4);
    add_number(out, (uint32_t)index->count, 4);
    for (size_t i = 0; i < index->count; i++)
        add_entry(out, index, &index->entries[i]);
    buf_add(out, buf_str(&index->extensions), index->extensions.len);
    add_checksum(out, start, index->hash_bytes);
}

static bool is_safe_path(const char *path)
{
    if (!*path)
        return false;
    for (struct slice rest = slice_of(path), part; slice_take_field(&rest, '/', &part);)
        if (part.len == 0 || slice_is(part, ".") || slice_is(part, "..") || slice_is_nocase(part, ".git"))
            return false;
    return true;
}

bool git_index_has_safe_paths(const struct git_index *index)
{
    for (size_t i = 0; i < index->count; i++)
        if (!is_safe_path(git_entry_path(index, &index->entries[i])))
            return false;
    return true;
}

bool git_index_has_offsets(struct slice bytes, size_t hash_bytes)
{
    for (size_t body = 4 + GIT_SHA1_BYTES; body <= 4 + hash_bytes; body += GIT_SHA256_BYTES - GIT_SHA1_BYTES) {
        size_t distance = 8 + body + hash_bytes;
        if (bytes.len >= distance && memcmp(bytes.data + bytes.len - distance, "EOIE\0\0\0", 7) == 0)
            return true;
    }
    return false;
}

bool git_index_may_have_fences(struct slice bytes)
{
    uint32_t mark = htobe32(FENCE_MARK);
    return bytes.len > 0 && memmem(bytes.data, bytes.len, &mark, sizeof mark);
}

bool git_entry_is_empty(const struct git_index *index, const struct git_entry *entry)
{
    enum {
        ID_OFFSET = 40
    };
    static const char sha1[] = "\xe6\x9d\xe2\x9b\xb2\xd1\xd6\x43\x4b\x8b\x29\xae\x77\x5a\xd8\xc2\xe4\x8c\x53\x91";
    static const char sha256[] = "\x47\x3a\x0f\x4c\x3b\xe8\xa9\x36\x81\xa2\x67\xe3\xb1\xe9\xa7\xdc"
                                 "\xda\x11\x85\x43\x6f\xe1\x41\xf7\x74\x91\x20\xa3\x03\x72\x18\x13";
    if (index->hash_bytes == GIT_SHA1_BYTES)
        return memcmp(entry->fixed + ID_OFFSET, sha1, GIT_SHA1_BYTES) == 0;
    return memcmp(entry->fixed + ID_OFFSET, sha256, GIT_SHA256_BYTES) == 0;
}

bool git_entry_fence(struct git_entry *entry)
{
    if (!git_entry_is_submodule(entry) || entry->assume_unchanged)
        return false;
    entry->assume_unchanged = true;
    entry->size = FENCE_MARK;
    return true;
}

bool git_entry_unfence(struct git_entry *entry)
{
    if (!git_entry_is_submodule(entry) || entry->size != FENCE_MARK)
        return false;
    entry->assume_unchanged = false;
    entry->size = 0;
    return true;
}
