#include "judge/subject.h"

#include "base/alloc.h"
#include "base/text.h"

enum {
    FINDINGS_PER_REQUIREMENT = 20,
    MESSAGE_LIMIT = 1000,
};

void subject_free(struct subject *subject)
{
    free(subject->platform);
    image_free(&subject->image);
    kit_free(&subject->kit);
    json_decref(subject->requests);
    view_free(&subject->view);
}

/* `findings` is {"SEVERITY REQUIREMENT": {message: finding}}, so that what platforms share is said once. */
__attribute__((format(printf, 4, 0))) static void record(const struct subject *subject, const char *severity,
                                                         const char *requirement, const char *format, va_list args)
{
    AUTO_FREE char *key = xasprintf("%s %s", severity, requirement), *whole = xvasprintf(format, args);
    AUTO_FREE char *brief = xstrndup(whole, MESSAGE_LIMIT), *safe = text_printable(brief);
    json_object_update_missing_new(subject->findings, json_pack("{s{}}", key));
    json_t *alike = json_object_get(subject->findings, key);
    const char *message = json_object_get(alike, safe) || json_object_size(alike) < FINDINGS_PER_REQUIREMENT
                              ? safe
                              : "more of these follow, past the limit of 20 that are shown";
    json_object_update_missing_new(alike, json_pack("{s{ss ss ss s[]}}", message, "requirement", requirement,
                                                    "severity", severity, "message", message, "platforms"));
    json_t *platforms = json_object_get(json_object_get(alike, message), "platforms");
    if (!json_has_str(platforms, subject->platform))
        json_array_append_new(platforms, json_string(subject->platform));
}

void found_error(const struct subject *subject, const char *requirement, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    record(subject, "error", requirement, format, args);
    va_end(args);
}

void found_warning(const struct subject *subject, const char *requirement, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    record(subject, "warning", requirement, format, args);
    va_end(args);
}

bool subject_is_mixin(const struct subject *subject)
{
    return streq(json_get_str(subject->declared, "kind"), "mixin");
}

bool subject_is_set(const struct subject *subject)
{
    return json_array_size(json_object_get(subject->declared, "kits")) > 0;
}

const char *subject_env(const struct subject *subject, const char *name)
{
    const char *value = NULL;
    JSON_EACH(setting, json_object_get(subject->image.config, "Env")) {
        const char *rest = after_prefix(json_string_value(setting) ?: "", name);
        if (rest && rest[0] == '=')
            value = rest + 1;
    }
    return value;
}

bool subject_has_file(const struct subject *subject, const char *path)
{
    struct view_hit hit;
    return view_resolve(&subject->view, path, &hit) == 0 && hit.entry->kind == ENTRY_FILE;
}

int subject_read(const struct subject *subject, const char *path, size_t limit, struct buf *out, struct error *err)
{
    return subject_has_file(subject, path) ? image_read_file(subject->image.layers, subject->map, path, limit, out, err)
                                           : 0;
}

void list_shown(const struct view *view, const char *folder, enum entry_kind kind, struct strv *paths)
{
    for (size_t layer = 0; layer < view->count; layer++) {
        const struct inventory *inventory = &view->layers[layer].inventory;
        bool hidden;
        const struct inventory_entry *top = inventory_find(inventory, folder, &hidden);
        if (!top)
            continue;
        size_t first = (size_t)(top - inventory->entries), end = inventory_skip(inventory, first);
        for (size_t i = first + 1; i < end; i++) {
            struct view_hit hit = { &inventory->entries[i], layer }, behind = view_follow_hard_link(view, hit);
            if (behind.entry && behind.entry->kind == kind &&
                view_find(view, view->count, view_path(view, hit)).entry == hit.entry)
                strv_add(paths, view_path(view, hit));
        }
    }
}

static bool is_blank(const json_t *value)
{
    JSON_EACH_KEY(key, field, value)
        if (!is_blank(field))
            return false;
    return !json_is_true(value) && json_number_value(value) == 0 && json_string_length(value) == 0 &&
           json_array_size(value) == 0;
}

bool means_the_same(const json_t *a, const json_t *b)
{
    if (json_is_number(a) && json_is_number(b))
        return json_number_value(a) == json_number_value(b);
    if (json_is_array(a) && json_is_array(b)) {
        JSON_EACH(item, a)
            if (!means_the_same(item, json_array_get(b, item_index)))
                return false;
        return json_array_size(a) == json_array_size(b);
    }
    if (!json_is_object(a) || !json_is_object(b))
        return json_equal(a, b) || (is_blank(a) && is_blank(b));
    JSON_EACH_KEY(key, value, a)
        if (!means_the_same(value, json_object_get(b, key)))
            return false;
    JSON_EACH_KEY(key, value, b)
        if (!json_object_get(a, key) && !is_blank(value))
            return false;
    return true;
}
