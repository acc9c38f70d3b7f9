#include "sandbox/checkpoint/words.h"

#include "base/alloc.h"
#include "base/buf.h"
#include "base/text.h"

enum {
    MOST_NAMED = 5,
    MOST_NAME_BYTES = 120,
};

static void add_separator(struct buf *text)
{
    if (text->len > 0)
        buf_add_str(text, ", ");
}

char *words_for_counts(const json_t *described)
{
    static const char *const kinds[] = { "added", "modified", "deleted", "renamed" };
    struct buf text = { 0 };
    TABLE_EACH(kind, kinds) {
        json_int_t count = json_get_int(json_object_get(described, "counts"), *kind);
        if (count == 0)
            continue;
        add_separator(&text);
        buf_printf(&text, "%" JSON_INTEGER_FORMAT " %s", count, *kind);
    }
    if (json_array_size(json_object_get(described, "repositories")) > 0) {
        add_separator(&text);
        buf_add_str(&text, "git's refs moved");
    }
    return buf_take(&text);
}

/* A sandbox chooses the name, and must not be able to push the rest of the line out of sight with it. */
static void add_path(struct buf *text, const char *path)
{
    size_t len = strlen(path);
    const char *end = len > MOST_NAME_BYTES ? path + len - MOST_NAME_BYTES : path;
    AUTO_FREE char *printable = text_printable(end);
    add_separator(text);
    buf_printf(text, "%s%s", end == path ? "" : "...", printable);
}

static char *with_rest(struct buf *text, json_int_t count)
{
    if (count > MOST_NAMED)
        buf_printf(text, " and %" JSON_INTEGER_FORMAT " more", count - MOST_NAMED);
    return buf_take(text);
}

char *words_for_held(const json_t *described)
{
    struct buf text = { 0 };
    JSON_EACH(change, json_object_get(described, "changes"))
        if (change_index < MOST_NAMED && json_get_bool(change, "held"))
            add_path(&text, json_get_text(change, "path"));
    return with_rest(&text, json_get_int(json_object_get(described, "counts"), "held"));
}

char *words_for_uncovered(const json_t *described)
{
    struct buf text = { 0 };
    JSON_EACH(path, json_object_get(described, "uncovered")) {
        if (path_index == MOST_NAMED)
            break;
        add_path(&text, json_string_value(path) ?: "");
        buf_printf(&text, " (%s)",
                   json_string_value(json_array_get(json_object_get(described, "reasons"), path_index)) ?: "");
    }
    const json_t *counts = json_object_get(described, "counts");
    return with_rest(&text, counts ? json_get_int(counts, "uncovered") : json_get_int(described, "uncoveredCount"));
}
