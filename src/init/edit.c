#include "init/edit.h"

#include <ctype.h>

static void add_line(struct buf *out, struct slice line)
{
    buf_add(out, line.data, line.len);
    buf_add_char(out, '\n');
}

void edit_section(struct slice old, const char *begin, const char *end, const char *section, struct buf *out)
{
    /* A `begin` that has lost its `end` marks nothing, so the user's text after it stays. */
    const char *opened = NULL;
    struct slice before = old, after = { "", 0 };
    bool found = false;
    for (struct slice rest = slice_skip_bom(old), line; !found && slice_take_field(&rest, '\n', &line);) {
        if (slice_is(slice_trim(line), begin))
            opened = line.data;
        found = opened && slice_is(slice_trim(line), end);
        if (found) {
            before.len = (size_t)(opened - old.data);
            after = rest;
        }
    }
    buf_add(out, before.data, before.len);
    if (!found && before.len > 0)
        buf_add_str(out, before.data[before.len - 1] == '\n' ? "\n" : "\n\n");
    buf_printf(out, "%s\n%s%s\n", begin, section, end);
    buf_add(out, after.data, after.len);
}

static struct slice leading_word(struct slice text)
{
    size_t len = 0;
    while (len < text.len && (isalnum((unsigned char)text.data[len]) || text.data[len] == '-'))
        len++;
    return (struct slice){ text.data, len };
}

static bool goes_on(struct slice line)
{
    line = slice_trim(line);
    size_t slashes = 0;
    while (slashes < line.len && line.data[line.len - 1 - slashes] == '\\')
        slashes++;
    return slashes % 2 == 1;
}

static void add_git_value(struct buf *out, const char *key, const char *value)
{
    buf_printf(out, "\t%s = \"", key);
    for (; *value; value++) {
        if (strchr("\"\\\n", *value))
            buf_add_char(out, '\\');
        buf_add(out, *value == '\n' ? "n" : value, 1);
    }
    buf_add_str(out, "\"\n");
}

void edit_git_user(struct slice old, const char *name, const char *email, struct buf *out)
{
    bool in_user = false, continued = false, dropping = false;
    for (struct slice rest = slice_skip_bom(old), line; slice_take_field(&rest, '\n', &line);) {
        struct slice text = slice_trim(line), section;
        if (!continued && slice_take_prefix(&text, "[") && slice_take_field(&text, ']', &section)) {
            in_user = slice_is_nocase(section, "user");
            /* A key may follow the heading on its line. */
            text = slice_trim(text);
            if (in_user && text.len > 0) {
                buf_add_str(out, "[user]\n");
                line = text;
            }
        }
        struct slice key = leading_word(text);
        if (!continued)
            dropping = in_user && (slice_is_nocase(key, "name") || slice_is_nocase(key, "email"));
        if (!dropping)
            add_line(out, line);
        continued = goes_on(line) && (continued || key.len > 0);
    }
    /* Last, so that it also wins over included files. */
    buf_add_str(out, continued ? "\n[user]\n" : "[user]\n");
    add_git_value(out, "name", name);
    add_git_value(out, "email", email);
}
