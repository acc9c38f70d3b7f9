#include "compose/gate.h"

#include "base/alloc.h"
#include "base/text.h"
#include "kit/capability.h"

/* Whether `set` has a shorter line that `line` continues. */
static bool is_nested_in(const char *line, const json_t *set)
{
    size_t words = 1; /* the last word may hold spaces */
    for (const char *space = line; words++ < GRANT_WORDS && (space = strchr(space, ' ')); space++)
        if (json_get_slice(set, (struct slice){ line, (size_t)(space - line) }))
            return true;
    return false;
}

json_t *surface_of(const json_t *requests)
{
    AUTO_JSON json_t *set = json_object();
    JSON_EACH(request, requests)
        surface_add_request(set, request);
    AUTO_STRV struct strv lines = { 0 };
    JSON_EACH_KEY(line, value, set) {
        AUTO_GRANT struct grant grant;
        const struct grant_kind *kind = grant_parse(line, &grant);
        if (!(kind && kind->nested && is_nested_in(line, set)))
            strv_add(&lines, line);
    }
    strv_sort_unique(&lines);
    return json_from_strv(&lines);
}

static json_t *set_of(const json_t *surface)
{
    json_t *set = json_object();
    JSON_EACH(line, surface)
        json_object_set_new(set, json_string_value(line) ?: "", json_true());
    return set;
}

/* A line from another version of kitbox could be a grant or a limit, so either change to it widens. */
static json_t *change_of(const char *line, bool added, const struct surfaces *surfaces)
{
    AUTO_GRANT struct grant grant;
    const struct grant_kind *kind = grant_parse(line, &grant);
    const char *detail = NULL;
    AUTO_FREE char *words = kind ? kind->describe(&grant, &detail) : xstrdup(line);
    bool widens = !kind || (kind->widens ? kind->widens(&grant, added, surfaces) : added);
    return json_pack("{ss ss sb ss ss*}", "grant", line, "change", added ? "added" : "removed", "widens", widens,
                     "words", words, "detail", detail);
}

json_t *gate_compare(const json_t *before, const json_t *after, bool user_allows)
{
    AUTO_JSON json_t *old = set_of(before);
    AUTO_JSON json_t *new = set_of(after);
    struct surfaces surfaces = { old, new, user_allows };
    json_t *changes = json_array();
    JSON_EACH_KEY(line, value, new)
        if (!json_object_get(old, line))
            json_array_append_new(changes, change_of(line, true, &surfaces));
    JSON_EACH_KEY(line, value, old)
        if (!json_object_get(new, line))
            json_array_append_new(changes, change_of(line, false, &surfaces));
    return changes;
}

bool gate_user_allows(const json_t *user_rules)
{
    return streq(json_get_str(user_rules, "policy"), "allow") ||
           json_array_size(json_object_get(user_rules, "allow-host")) > 0 ||
           json_array_size(json_object_get(user_rules, "allow-cidr")) > 0 ||
           json_array_size(json_object_get(user_rules, "allow-request")) > 0;
}

bool gate_widens(const json_t *changes)
{
    JSON_EACH(change, changes)
        if (json_get_bool(change, "widens"))
            return true;
    return false;
}

static json_t *list_at(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}

static json_t *askers_by_line(const json_t *kits)
{
    json_t *askers = json_object();
    JSON_EACH(kit, kits)
        JSON_EACH(line, json_object_get(kit, "surface"))
            json_array_append(list_at(askers, json_string_value(line) ?: ""), json_object_get(kit, "name"));
    return askers;
}

static bool is_added(const json_t *change)
{
    return streq(json_get_str(change, "change"), "added");
}

void gate_attribute(json_t *changes, const json_t *kits_before, const json_t *kits_after)
{
    AUTO_JSON json_t *old = askers_by_line(kits_before);
    AUTO_JSON json_t *new = askers_by_line(kits_after);
    JSON_EACH(change, changes)
        json_object_set(change, "kits", list_at(is_added(change) ? new : old, json_get_text(change, "grant")));
}

static char *joined(const json_t *texts)
{
    AUTO_STRV struct strv list = { 0 };
    json_to_strv(texts, &list);
    return strv_join(&list, ", ");
}

static void render_line(struct buf *out, const json_t *alike, const char *style)
{
    const json_t *first = json_array_get(alike, 0);
    AUTO_JSON json_t *details = json_array();
    JSON_EACH(change, alike)
        json_array_append(details, json_object_get(change, "detail"));
    AUTO_FREE char *detail = joined(details);
    AUTO_FREE char *kits = joined(json_object_get(first, "kits"));
    AUTO_FREE char *line = xasprintf("%c %s%s%s%s%s%s", is_added(first) ? '+' : '-', json_get_text(first, "words"),
                                     *detail ? ": " : "", detail, *kits ? "  [" : "", kits, *kits ? "]" : "");
    AUTO_FREE char *safe = text_printable(line);
    buf_printf(out, "  %s%s%s\n", style, safe, *style ? "\033[0m" : "");
}

static void render_section(struct buf *out, const json_t *changes, bool widening, const char *heading, bool color)
{
    AUTO_JSON json_t *lines = json_object();
    JSON_EACH(change, changes) {
        if (json_get_bool(change, "widens") != widening)
            continue;
        AUTO_FREE char *kits = joined(json_object_get(change, "kits"));
        AUTO_FREE char *key =
            xasprintf("%d %zu %s%s", is_added(change), strlen(kits), kits, json_get_text(change, "words"));
        json_array_append(list_at(lines, key), change);
    }
    AUTO_FREE char *safe = text_printable(heading);
    if (json_object_size(lines) > 0 && *safe)
        buf_printf(out, "%s\n", safe);
    JSON_EACH_KEY(key, alike, lines)
        render_line(out, alike, !color ? "" : widening ? "\033[1;31m" : "\033[32m");
}

char *gate_render(const json_t *changes, const char *wider, const char *other, bool color)
{
    AUTO_BUF struct buf out = { 0 };
    render_section(&out, changes, true, wider, color);
    if (other)
        render_section(&out, changes, false, other, color);
    return buf_take(&out);
}
