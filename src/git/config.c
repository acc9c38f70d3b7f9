#include "git/config.h"

#include <ctype.h>
#include <limits.h>

#include "base/alloc.h"

/* CRLF reads as '\n', and so does the end of the input, however often it is asked for. */
static char next_char(struct slice *in)
{
    struct slice taken;
    if (slice_take_prefix(in, "\r\n") || !slice_take(in, 1, &taken))
        return '\n';
    return taken.data[0];
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r';
}

static char take_name(struct slice *in, char c, const char *also, struct buf *name)
{
    for (; isalnum((unsigned char)c) || (c && strchr(also, c)); c = next_char(in))
        buf_add_char(name, (char)tolower((unsigned char)c));
    while (is_blank(c))
        c = next_char(in);
    return c;
}

static bool take_section(struct slice *in, struct buf *section)
{
    buf_consume(section, section->len);
    char c = take_name(in, next_char(in), "-.", section);
    if (section->len == 0 || c != '"')
        return section->len > 0 && c == ']';
    buf_add_char(section, '.');
    while ((c = next_char(in)) != '"') {
        if (c == '\\')
            c = next_char(in);
        if (c == '\n')
            return false;
        buf_add_char(section, c);
    }
    return next_char(in) == ']';
}

/*
 * `c` follows a backslash. A newline there continues the value on the next line. Git refuses a lone CR, and so must we:
 * at the end of a file, a line that is added after it would turn it into a newline.
 */
static bool add_escaped(struct buf *value, char c)
{
    if (c == 'n')
        buf_add_char(value, '\n');
    else if (c == 't')
        buf_add_char(value, '\t');
    else if (c == 'b')
        buf_add_char(value, '\b');
    else if (c != '\n')
        buf_add_char(value, c);
    return c != '\r';
}

static bool take_value(struct slice *in, struct buf *value)
{
    bool quoted = false, comment = false;
    size_t blanks = 0;
    for (char c; (c = next_char(in)) != '\n';) {
        comment = comment || (!quoted && (c == '#' || c == ';'));
        if (comment || (!quoted && is_blank(c))) {
            blanks += value->len > 0;
            continue;
        }
        for (; blanks > 0; blanks--)
            buf_add_char(value, ' ');
        if (c == '"')
            quoted = !quoted;
        else if (c != '\\')
            buf_add_char(value, c);
        else if (!add_escaped(value, next_char(in)))
            return false;
    }
    return !quoted;
}

/* A file is a row of these. Together their texts are the whole file. */
struct piece {
    enum {
        PIECE_FILLER, /* a blank, a newline or a comment */
        PIECE_SECTION,
        PIECE_SETTING, /* with the end of its line */
    } kind;
    struct slice text;
    struct buf section, name, value;
    bool has_value;
};

static void piece_free(struct piece *piece)
{
    buf_free(&piece->section);
    buf_free(&piece->name);
    buf_free(&piece->value);
}

static bool take_setting(struct slice *in, char first, struct piece *piece)
{
    if (!isalpha((unsigned char)first) || piece->section.len == 0)
        return false;
    buf_consume(&piece->name, piece->name.len);
    buf_consume(&piece->value, piece->value.len);
    buf_printf(&piece->name, "%s.", buf_str(&piece->section));
    char next = take_name(in, first, "-", &piece->name);
    piece->has_value = next == '=';
    return piece->has_value ? take_value(in, &piece->value) : next == '\n';
}

/* `piece` carries the section from one call to the next. */
static bool take_piece(struct slice *in, struct piece *piece)
{
    enum {
        MAX_SECTION_BYTES = 1024
    };
    struct slice before = *in, comment;
    bool valid = true;
    char c = next_char(in);
    piece->kind = PIECE_FILLER;
    if (c == '#' || c == ';') {
        slice_take_field(in, '\n', &comment);
    } else if (c == '[') {
        piece->kind = PIECE_SECTION;
        valid = take_section(in, &piece->section) && piece->section.len <= MAX_SECTION_BYTES;
    } else if (c != '\n' && !is_blank(c)) {
        piece->kind = PIECE_SETTING;
        valid = take_setting(in, c, piece);
    }
    piece->text = (struct slice){ before.data, before.len - in->len };
    return valid;
}

json_t *git_config_parse(struct slice text)
{
    if (text.len > GIT_MAX_CONFIG_BYTES || (text.len > 0 && memchr(text.data, '\0', text.len)))
        return NULL;
    AUTO_JSON json_t *settings = json_object();
    CLEANUP(piece_free) struct piece piece = { 0 };
    for (struct slice in = slice_skip_bom(text); in.len > 0;) {
        if (!take_piece(&in, &piece))
            return NULL;
        if (piece.kind != PIECE_SETTING)
            continue;
        const char *name = buf_str(&piece.name);
        if (!json_object_get(settings, name))
            json_object_set_new_nocheck(settings, name, json_array());
        json_t *value = piece.has_value ? json_string_nocheck(buf_str(&piece.value)) : json_null();
        json_array_append_new(json_object_get(settings, name), value);
    }
    return take_ptr(&settings);
}

const char *git_config_last(const json_t *settings, const char *name)
{
    const json_t *values = json_object_get(settings, name);
    return json_string_value(json_array_get(values, json_array_size(values) - 1));
}

static void add_value(struct buf *out, const char *value)
{
    bool quoted = *value == ' ' || strpbrk(value, "#;\r\v\f") || (*value && value[strlen(value) - 1] == ' ');
    buf_add_str(out, quoted ? " = \"" : " = ");
    for (; *value; value++) {
        static const char special[] = "\n\t\b\"\\", letters[] = "ntb\"\\";
        const char *found = strchr(special, *value);
        if (found)
            buf_printf(out, "\\%c", letters[found - special]);
        else
            buf_add_char(out, *value);
    }
    if (quoted)
        buf_add_char(out, '"');
}

static void end_line(struct buf *out)
{
    if (out->len > 0 && out->data[out->len - 1] != '\n')
        buf_add_char(out, '\n');
}

static void add_setting(struct buf *out, const char *name, const json_t *values)
{
    JSON_EACH(value, values) {
        end_line(out);
        buf_printf(out, "\t%s", strrchr(name, '.') + 1);
        if (json_is_string(value))
            add_value(out, json_string_value(value));
        buf_add_char(out, '\n');
    }
}

static void add_header(struct buf *out, const char *section)
{
    const char *dot = strchrnul(section + 1, '.');
    end_line(out);
    buf_printf(out, "[%.*s", (int)(dot - section), section);
    if (*dot) {
        buf_add_str(out, " \"");
        for (const char *c = dot + 1; *c; c++)
            buf_printf(out, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
        buf_add_char(out, '"');
    }
    buf_add_str(out, "]\n");
}

/* {section: {name: values}} of those changes that `present` does not have and that add something. */
static json_t *group_additions(const json_t *changes, const json_t *present)
{
    json_t *sections = json_object();
    JSON_EACH_KEY(name, values, changes) {
        if (json_object_get(present, name) || json_array_size(values) == 0)
            continue;
        AUTO_FREE char *section = xstrndup(name, (size_t)(strrchr(name, '.') - name));
        if (!json_object_get(sections, section))
            json_object_set_new_nocheck(sections, section, json_object());
        json_object_set_nocheck(json_object_get(sections, section), name, values);
    }
    return sections;
}

struct rewrite {
    struct buf *out;
    json_t *waiting;   /* the changes that are not written yet */
    json_t *additions; /* from group_additions() */
    char *section;
    size_t section_start; /* in `out` */
    bool section_lost, section_has;
};

static void cut_to(struct buf *out, size_t len)
{
    out->len = len;
    if (out->data)
        out->data[len] = '\0';
}

static void add_additions(struct buf *out, const json_t *settings)
{
    JSON_EACH_KEY(name, values, settings)
        add_setting(out, name, values);
}

/* New settings join their section, and one that has lost all that it had goes. */
static void close_section(struct rewrite *rewrite)
{
    const json_t *added = rewrite->section ? json_object_get(rewrite->additions, rewrite->section) : NULL;
    if (added) {
        add_additions(rewrite->out, added);
        json_object_del(rewrite->additions, rewrite->section);
    } else if (rewrite->section_lost && !rewrite->section_has) {
        cut_to(rewrite->out, rewrite->section_start);
    }
    rewrite->section_start = rewrite->out->len;
    rewrite->section_lost = false;
    rewrite->section_has = false;
}

static void replace_setting(struct rewrite *rewrite, const char *name)
{
    struct buf *out = rewrite->out;
    while (out->len > rewrite->section_start && is_blank(out->data[out->len - 1]))
        cut_to(out, out->len - 1);
    const json_t *values = json_object_get(rewrite->waiting, name);
    add_setting(out, name, values);
    end_line(out);
    rewrite->section_lost = true;
    rewrite->section_has = rewrite->section_has || json_array_size(values) > 0;
    json_object_del(rewrite->waiting, name);
}

static void copy_piece(struct rewrite *rewrite, const struct piece *piece, bool is_last)
{
    buf_add(rewrite->out, piece->text.data, piece->text.len);
    if (piece->kind == PIECE_SETTING || strchr("#;", piece->text.data[0]))
        rewrite->section_has = true;
    /* A value that ends with a backslash would take in the next line that is added. */
    if (is_last && piece->kind == PIECE_SETTING && memchr(piece->text.data, '\\', piece->text.len))
        buf_add_str(rewrite->out, "\n\n");
}

bool git_config_change(struct slice text, const json_t *changes, struct buf *out)
{
    AUTO_JSON json_t *present = git_config_parse(text);
    if (!present)
        return false;
    AUTO_JSON json_t *waiting = json_copy((json_t *)changes), *additions = group_additions(changes, present);
    struct rewrite rewrite = { out, waiting, additions };
    CLEANUP(piece_free) struct piece piece = { 0 };
    for (struct slice in = slice_skip_bom(text); in.len > 0 && take_piece(&in, &piece);) {
        if (piece.kind == PIECE_SECTION) {
            close_section(&rewrite);
            text_replace(&rewrite.section, xstrdup(buf_str(&piece.section)));
        }
        if (piece.kind == PIECE_SETTING && json_object_get(changes, buf_str(&piece.name)))
            replace_setting(&rewrite, buf_str(&piece.name));
        else
            copy_piece(&rewrite, &piece, in.len == 0);
    }
    close_section(&rewrite);
    free(rewrite.section);
    JSON_EACH_KEY(section, settings, additions) {
        add_header(out, section);
        add_additions(out, settings);
    }
    return true;
}
