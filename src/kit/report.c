#include "kit/report.h"

#include "base/alloc.h"
#include "base/text.h"

enum {
    CONTEXT = 70, /* characters shown on each side of the caret; a published descriptor is one long line */
};

static bool comes_after(const json_t *a, const json_t *b)
{
    json_int_t lines = json_get_int(a, "line") - json_get_int(b, "line");
    return (lines ?: json_get_int(a, "column") - json_get_int(b, "column")) > 0;
}

void report_locate(const struct kit *kit, json_t *problems)
{
    AUTO_JSON json_t *sorted = json_array();
    AUTO_FREE char *file = text_printable(kit->label);
    JSON_EACH(problem, problems) {
        if (!json_object_get(problem, "line")) {
            const struct node *node =
                document_find(&kit->document, json_get_text(problem, "path"), json_get_bool(problem, "atKey"));
            json_object_set_new(problem, "line", json_integer(node ? node->line : 1));
            json_object_set_new(problem, "column", json_integer(node ? node->column : 1));
        }
        json_object_del(problem, "atKey");
        json_object_set_new(problem, "file", json_string(file));
        size_t at = json_array_size(sorted);
        while (at > 0 && comes_after(json_array_get(sorted, at - 1), problem))
            at--;
        json_array_insert(sorted, at, problem);
    }
    json_array_clear(problems);
    json_array_extend(problems, sorted);
}

json_t *report_to_json(const json_t *problems, const char *severity)
{
    json_t *chosen = json_array();
    JSON_EACH(problem, problems) {
        if (!streq(json_get_str(problem, "severity"), severity))
            continue;
        json_t *copy = json_copy(problem);
        json_object_del(copy, "code");
        json_array_append_new(chosen, copy);
    }
    return chosen;
}

static struct slice take_characters(struct slice *in, json_int_t count)
{
    struct slice start = *in;
    uint32_t character;
    while (count-- > 0 && text_take_utf8(in, &character))
        continue;
    return (struct slice){ start.data, start.len - in->len };
}

static char *shown(struct slice text)
{
    AUTO_FREE char *copy = slice_dup(text);
    for (char *tab = copy; (tab = strchr(tab, '\t'));)
        *tab = ' ';
    return text_printable(copy);
}

static void render_excerpt(struct buf *out, const char *text, json_int_t number, json_int_t column)
{
    struct slice rest = slice_of(text), line = { 0 };
    for (json_int_t i = 0; i < number; i++)
        if (!slice_take_field(&rest, '\n', &line))
            return;
    json_int_t skipped = MAX(column - 1 - CONTEXT, 0);
    take_characters(&line, skipped);
    AUTO_FREE char *before = shown(take_characters(&line, column - 1 - skipped));
    AUTO_FREE char *after = shown(take_characters(&line, CONTEXT));

    int indent = skipped ? 3 : 0;
    for (const char *at = before; *at; at++)
        indent += (*at & 0xc0) != 0x80;
    buf_printf(out, "\n%6lld | %s%s%s%s\n       | %*s^", number, skipped ? "..." : "", before, after,
               line.len > 0 ? "..." : "", indent, "");
}

char *report_render(const struct kit *kit, const json_t *problems)
{
    AUTO_BUF struct buf out = { 0 };
    JSON_EACH(problem, problems) {
        json_int_t line = json_get_int(problem, "line"), column = json_get_int(problem, "column");
        const char *path = json_get_text(problem, "path");
        buf_printf(&out, "%s%s:%lld:%lld: %s: %s%s%s", problem_index ? "\n\n" : "", json_get_text(problem, "file"),
                   line, column, json_get_text(problem, "severity"), path, *path ? ": " : "",
                   json_get_text(problem, "message"));
        render_excerpt(&out, kit->text ?: "", line, column);
    }
    return buf_take(&out);
}
