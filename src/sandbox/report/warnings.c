#include "sandbox/report/warnings.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "sandbox/report/warnings_upgrade.h"

enum {
    DETAILS_IN_BRIEF = 10
};

static bool quiet;
/* The ids of the sandboxes that this command works on. */
static json_t *followed;
/* By id, the count with which a warning was shown before this command came to a sandbox, or by this command. */
static json_t *told;

static void note_told(const json_t *warning)
{
    if (told)
        json_object_set(told, json_get_text(warning, "id"), json_object_get(warning, "count"));
}

void warnings_follow(const char *sandbox_id)
{
    if (!followed) {
        followed = json_object();
        told = json_object();
        AUTO_ERROR struct error ignored = { 0 };
        AUTO_JSON json_t *stored = NULL;
        warnings_load(&stored, &ignored);
        JSON_EACH(warning, stored)
            if (json_get_int(warning, "shown") != AUDIENCE_NOBODY)
                note_told(warning);
    }
    json_object_set_new(followed, sandbox_id, json_true());
}

/* Whether this command has yet to print it, even if one that runs beside it already has. */
static bool is_owed(const json_t *warning)
{
    return json_get_bool(followed, json_get_text(warning, "sandboxId")) && !json_get_bool(warning, "dismissed") &&
           json_get_int(told, json_get_text(warning, "id")) != json_get_int(warning, "count");
}

static bool is_shown_less_than(const json_t *warning, int level)
{
    return json_get_int(warning, "shown") < level || is_owed(warning);
}

/* A condition ends with its sandbox, but not before someone has had the chance to read it. */
static bool has_ended(const json_t *warning)
{
    bool known = !is_shown_less_than(warning, AUDIENCE_OUTPUT) || json_get_bool(warning, "dismissed");
    return json_get_bool(warning, "condition") && known && warnings_sandbox_is_gone(warning);
}

/* Those that were shown less than `below`. */
static int load_pending(const char *sandbox_id, int below, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *stored = NULL;
    warnings_upgrade();
    int r = warnings_load(&stored, err);
    if (r < 0)
        return r;
    *ret = json_array();
    JSON_EACH(warning, stored) {
        bool wanted = is_shown_less_than(warning, below) &&
                      (!sandbox_id || streq(sandbox_id, json_get_str(warning, "sandboxId")));
        if (!wanted && !json_get_bool(warning, "condition"))
            continue;
        AUTO_ERROR struct error ignored = { 0 };
        if (has_ended(warning))
            warnings_remove(warning, &ignored);
        else if (wanted && !json_get_bool(warning, "dismissed"))
            json_array_append(*ret, warning);
    }
    return 0;
}

int warnings_pending(const char *sandbox_id, json_t **ret, struct error *err)
{
    return load_pending(sandbox_id, INT_MAX, ret, err);
}

json_t *warnings_describe(const json_t *warnings, const char *sandbox_id)
{
    static const char *const keys[] = { "id",      "sandbox", "sandboxId", "kind", "message",
                                        "details", "omitted", "time",      "count" };
    json_t *descriptions = json_array();
    JSON_EACH(warning, warnings) {
        if (sandbox_id && !streq(sandbox_id, json_get_str(warning, "sandboxId")))
            continue;
        json_t *description = json_object();
        TABLE_EACH(key, keys)
            json_object_set(description, *key, json_object_get(warning, *key));
        json_array_append_new(descriptions, description);
    }
    return descriptions;
}

int warnings_dismiss(const json_t *warning, struct error *err)
{
    if (json_get_bool(warning, "condition"))
        return warnings_update(warning, json_pack("{s:b}", "dismissed", true), err);
    return warnings_remove(warning, err);
}

static void add_text(struct buf *text, const json_t *warning, bool whole)
{
    const json_t *details = json_object_get(warning, "details");
    size_t listed = whole ? json_array_size(details) : MIN(json_array_size(details), DETAILS_IN_BRIEF);
    buf_printf(text, "warning: %s\n", json_get_text(warning, "message"));
    for (size_t i = 0; i < listed; i++)
        buf_printf(text, "  %s\n", json_string_value(json_array_get(details, i)) ?: "");
    if (listed < json_array_size(details))
        buf_printf(text, "  and %zu more, which 'kitbox warnings' lists\n", json_array_size(details) - listed);
    if (json_get_int(warning, "omitted") > 0)
        buf_printf(text, "  and %lld more, for which there was no room\n", json_get_int(warning, "omitted"));
    buf_printf(text, "  (%s", json_get_text(warning, "time"));
    if (json_get_int(warning, "count") > 1)
        buf_printf(text, ", %lld times in all", json_get_int(warning, "count"));
    buf_printf(text, "; to dismiss it: kitbox warnings dismiss %s)\n", json_get_text(warning, "id"));
}

char *warnings_render(const json_t *warning, bool whole)
{
    AUTO_BUF struct buf text = { 0 };
    add_text(&text, warning, whole);
    return text_printable_lines(buf_str(&text));
}

void warnings_mark_shown(const json_t *warning, enum audience audience)
{
    if (audience != AUDIENCE_NOBODY)
        note_told(warning);
    AUTO_ERROR struct error ignored = { 0 };
    if (json_get_int(warning, "shown") < audience)
        warnings_update(warning, json_pack("{s:i}", "shown", audience), &ignored);
}

void warnings_show(const json_t *warnings, bool whole)
{
    if (json_array_size(warnings) > 0)
        ui_make_legible();
    JSON_EACH(warning, warnings) {
        AUTO_FREE char *text = warnings_render(warning, whole);
        AUTO_FREE char *lines = xasprintf(MESSAGE_PREFIX "%s", text);
        if (ui_show(lines))
            warnings_mark_shown(warning, ui_audience());
    }
}

static void show(bool remind)
{
    enum audience audience = ui_audience();
    if (quiet || audience == AUDIENCE_NOBODY)
        return;
    remind = remind && audience == AUDIENCE_TERMINAL;
    AUTO_ERROR struct error err = { 0 };
    AUTO_JSON json_t *pending = NULL, *fresh = json_array();
    if (load_pending(NULL, remind ? INT_MAX : (int)audience, &pending, &err) < 0)
        error_print(&err);
    JSON_EACH(warning, pending)
        if (is_shown_less_than(warning, (int)audience))
            json_array_append(fresh, warning);
    size_t older = json_array_size(pending) - json_array_size(fresh);
    if (older > 0) {
        ui_make_legible();
        notice("%zu earlier warning%s; see 'kitbox warnings'", older, older == 1 ? " still stands" : "s still stand");
    }
    warnings_show(fresh, false);
}

void warnings_show_new(void)
{
    show(false);
}

void warnings_show_at_exit(void)
{
    show(true);
}

void warnings_keep_quiet(void)
{
    quiet = true;
}
