/*
 * Expiry reads every listing, so it should be rare. It therefore cuts down to three quarters of the budget and of the
 * count, and is due again only when a quarter has been added.
 */
#include "tree/expiry.h"

#include <search.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "tree/cache.h"
#include "tree/listing.h"
#include "tree/objects.h"
#include "tree/records.h"

#define DAY_MS (INT64_C(24) * 3600 * 1000)

enum {
    KEPT_COUNT = CHECKPOINT_MAX_COUNT / 4 * 3
};

/* In the order in which checkpoints get a part of the budget. */
enum worth {
    WORTH_KEEPING_ALWAYS,
    WORTH_A_BEGINNING, /* of a run, an undo or an apply. No number of the others displaces it */
    WORTH_LEAST,
};

/* The objects that are needed. A file may have the very bytes of a listing, so the two are noted apart. */
struct needed {
    int objects;
    void *files, *listings; /* for tsearch() */
    uint64_t bytes;
    int failure;
};

static void needed_free(struct needed *needed)
{
    tdestroy(needed->files, free);
    tdestroy(needed->listings, free);
}

static int compare_hashes(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct hash));
}

static bool add_if_new(void **set, const struct hash *hash)
{
    if (tfind(hash, set, compare_hashes))
        return false;
    if (!tsearch(memcpy(xmalloc(sizeof *hash), hash, sizeof *hash), set, compare_hashes))
        abort();
    return true;
}

static void need_listing(struct needed *needed, const struct hash *hash, int depth)
{
    if (depth > TREE_MAX_DEPTH + 1 || !add_if_new(&needed->listings, hash))
        return;
    AUTO_BUF struct buf listing = { 0 };
    struct node folder = { 0 };
    int r = object_read(needed->objects, hash, LISTING_MAX_BYTES, &listing);
    /* What a damaged listing named cannot be reached anyway, but after any other failure it may still be needed. */
    if (r < 0 && r != -EBADMSG)
        needed->failure = r;
    if (r < 0 || !listing_parse(buf_slice(&listing), &folder))
        return;
    needed->bytes += listing.len;
    NODE_EACH(child, &folder)
    {
        if (child->omitted)
            continue;
        if (child->kind == NODE_FOLDER)
            need_listing(needed, &child->hash, depth + 1);
        else if (add_if_new(&needed->files, &child->hash))
            needed->bytes += child->size;
    }
    free(folder.children);
}

static void need_tree(struct needed *needed, const char *hex)
{
    struct hash name;
    if (hash_parse(hex, &name))
        need_listing(needed, &name, 0);
}

static void need_record(struct needed *needed, const json_t *record)
{
    need_tree(needed, json_get_str(record, "tree"));
    need_tree(needed, json_get_str(record, "base"));
    JSON_EACH_KEY(view, base, json_object_get(record, "bases"))
        need_tree(needed, json_string_value(base));
}

static void need_store_file(struct needed *needed, int store, const char *path)
{
    const char *suffix = strrchr(path, '.');
    struct hash name;
    AUTO_BUF struct buf text = { 0 };
    if (streq(suffix, VIEW_BASE)) {
        int r = read_file_at(store, path, 1024, &text);
        needed->failure = MIN(needed->failure, r == -ENOENT ? 0 : r);
        need_tree(needed, buf_str(&text));
    } else if (cache_read_name(store, path, &name)) {
        need_listing(needed, &name, 0);
    }
}

static void need_bases_and_caches(struct needed *needed, int store)
{
    need_store_file(needed, store, STORE_CACHE);
    AUTO_STRV struct strv names = { 0 };
    int r = list_dir_at(store, STORE_VIEWS, &names);
    needed->failure = MIN(needed->failure, r == -ENOENT ? 0 : r);
    STRV_EACH(name, &names) {
        AUTO_FREE char *path = view_file(name, "");
        need_store_file(needed, store, path);
    }
}

static bool is_too_old(const struct expiry *expiry, const json_t *record, int days)
{
    return expiry->now_ms - json_get_int(record, "time") > days * DAY_MS;
}

static bool same_text(const json_t *a, const json_t *b, const char *key)
{
    return streq(json_get_text(a, key), json_get_text(b, key));
}

static bool is_latest_of_its_kind(const struct expiry *expiry, size_t index)
{
    const json_t *record = json_array_get(expiry->records, index);
    for (size_t i = index + 1; i < json_array_size(expiry->records); i++) {
        const json_t *later = json_array_get(expiry->records, i);
        if (same_text(record, later, "view") && same_text(record, later, "kind"))
            return false;
    }
    return true;
}

static bool is_routine(const json_t *record)
{
    const char *kind = json_get_str(record, "kind");
    return streq(kind, CHECKPOINT_DURING) || streq(kind, CHECKPOINT_END);
}

/* Otherwise runs that change nothing would push out the last checkpoint from before some damage. */
static bool is_repeated_later(const struct expiry *expiry, size_t index)
{
    const json_t *record = json_array_get(expiry->records, index);
    for (size_t i = index + 1; i < json_array_size(expiry->records); i++) {
        const json_t *later = json_array_get(expiry->records, i);
        if (same_text(record, later, "tree") && same_text(record, later, "view") && record_is_beginning(later))
            return record_is_beginning(record);
    }
    return false;
}

static enum worth worth_of(const struct expiry *expiry, size_t index)
{
    const json_t *record = json_array_get(expiry->records, index);
    if (json_get_str(record, "name") || index + 1 == json_array_size(expiry->records))
        return WORTH_KEEPING_ALWAYS;
    if (is_routine(record))
        return WORTH_LEAST;
    if (is_latest_of_its_kind(expiry, index) && !is_too_old(expiry, record, CHECKPOINT_MAX_DAYS))
        return WORTH_KEEPING_ALWAYS;
    return is_repeated_later(expiry, index) ? WORTH_LEAST : WORTH_A_BEGINNING;
}

static json_int_t read_swept(int store)
{
    AUTO_BUF struct buf text = { 0 };
    uint64_t id = 0;
    if (read_file_at(store, STORE_SWEPT, 64, &text) == 0)
        slice_to_uint(buf_slice(&text), INT64_MAX, &id);
    return (json_int_t)id;
}

bool expiry_is_due(const struct expiry *expiry)
{
    /* The first checkpoint holds the folder itself, which is no history. */
    json_int_t swept = MAX(read_swept(expiry->store), 1);
    uint64_t added = 0;
    size_t unnamed = 0;
    JSON_EACH(record, expiry->records) {
        if (json_get_int(record, "id") > swept)
            added += (uint64_t)json_get_int(record, "added");
        if (json_get_str(record, "name"))
            continue;
        if (++unnamed > CHECKPOINT_MAX_COUNT || is_too_old(expiry, record, CHECKPOINT_MAX_DAYS + 1))
            return true;
    }
    return added > expiry->budget / 4;
}

/* Sets `kept` for each record that stays. */
static void choose(const struct expiry *expiry, bool *kept)
{
    CLEANUP(needed_free) struct needed needed = { .objects = expiry->objects };
    need_bases_and_caches(&needed, expiry->store);
    uint64_t most = needed.bytes + expiry->budget / 4 * 3;
    size_t count = 0;
    for (enum worth worth = 0; worth <= WORTH_LEAST; worth++) {
        for (size_t i = json_array_size(expiry->records); i-- > 0;) {
            const json_t *record = json_array_get(expiry->records, i);
            if (worth_of(expiry, i) != worth)
                continue;
            bool is_sure = worth == WORTH_KEEPING_ALWAYS;
            if (!is_sure && (needed.bytes > most || is_too_old(expiry, record, CHECKPOINT_MAX_DAYS)))
                continue;
            need_record(&needed, record);
            count += !json_get_str(record, "name");
            kept[i] = is_sure || (needed.bytes <= most && count <= KEPT_COUNT);
        }
    }
}

static void sweep_objects(const struct expiry *expiry, const struct needed *needed, uint64_t *freed)
{
    for (const char *digit = "0123456789abcdef"; *digit; digit++) {
        AUTO_CLOSE int folder = open_dir_at(expiry->objects, (char[]){ *digit, '\0' });
        AUTO_STRV struct strv names = { 0 };
        if (folder >= 0)
            list_dir_at(folder, ".", &names);
        STRV_EACH(name, &names) {
            struct hash hash;
            struct stat st;
            if (hash_parse(name, &hash) &&
                (tfind(&hash, &needed->files, compare_hashes) || tfind(&hash, &needed->listings, compare_hashes)))
                continue;
            if (fstatat(folder, name, &st, 0) == 0 && (expiry->dry_run || unlinkat(folder, name, 0) == 0))
                *freed += st.st_nlink == 1 ? (uint64_t)st.st_blocks * 512 : 0;
        }
    }
}

static void sweep_temporaries(int store, const char *path)
{
    AUTO_CLOSE int folder = open_dir_at(store, path);
    AUTO_STRV struct strv names = { 0 };
    if (folder >= 0)
        list_dir_at(folder, ".", &names);
    STRV_EACH(name, &names)
        temporary_remove_abandoned(folder, name);
}

static void note_sweep(const struct expiry *expiry)
{
    const json_t *newest = json_array_get(expiry->records, json_array_size(expiry->records) - 1);
    AUTO_FREE char *id = xasprintf("%" JSON_INTEGER_FORMAT, json_get_int(newest, "id"));
    replace_file_at(expiry->store, STORE_SWEPT, slice_of(id), 0600, false);
    sweep_temporaries(expiry->store, ".");
    sweep_temporaries(expiry->store, STORE_RECORDS);
    sweep_temporaries(expiry->store, STORE_VIEWS);
}

int expiry_run(const struct expiry *expiry, uint64_t *ret_freed, struct error *err)
{
    AUTO_FREE bool *kept = xcalloc(json_array_size(expiry->records) + 1, sizeof *kept);
    choose(expiry, kept);
    CLEANUP(needed_free) struct needed needed = { .objects = expiry->objects };
    need_bases_and_caches(&needed, expiry->store);
    JSON_EACH(record, expiry->records) {
        int r = kept[record_index] || expiry->dry_run ? 0 : records_remove(expiry->store, record, err);
        if (r < 0)
            return r;
        if (kept[record_index])
            need_record(&needed, record);
    }
    if (needed.failure < 0)
        return error_code(err, needed.failure, "cannot tell what the checkpoints need");
    *ret_freed = 0;
    sweep_objects(expiry, &needed, ret_freed);
    if (!expiry->dry_run)
        note_sweep(expiry);
    return 0;
}
