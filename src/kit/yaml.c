/*
 * Built from libfyaml's events, not its documents: those copy what an alias names, with no bound. Here an alias
 * shares a node and is charged the node's full size and depth, so whoever walks the tree does bounded work.
 */
#include "kit/yaml.h"

#include <ctype.h>
#include <libfyaml.h>
#include <math.h>

#include "base/alloc.h"
#include "base/text.h"

struct reader {
    struct check *check;
    struct fy_parser *parser;
    struct fy_event *event;
    struct yaml *yaml;
    json_t *anchors; /* name to index in yaml->nodes */
    size_t weight;
    int line, column; /* of the last event that had a position */
};

void yaml_free(struct yaml *yaml)
{
    for (size_t i = 0; i < yaml->count; i++) {
        free(yaml->nodes[i]->text);
        free(yaml->nodes[i]->items);
        free(yaml->nodes[i]);
    }
    free(yaml->nodes);
    *yaml = (struct yaml){ 0 };
}

static void append(struct yaml_node ***items, size_t *count, struct yaml_node *node)
{
    if ((*count & (*count - 1)) == 0)
        *items = xreallocarray(*items, MAX(*count * 2, 1), sizeof(struct yaml_node *));
    (*items)[(*count)++] = node;
}

static void place(json_t *problem, int line, int column)
{
    json_object_set_new(problem, "line", json_integer(line));
    json_object_set_new(problem, "column", json_integer(column));
}

#define FAIL(reader, ...)                                                                                    \
    (place(check_fail((reader)->check, NULL, __VA_ARGS__), (reader)->line, (reader)->column), NULL)

static void report_syntax(struct reader *r)
{
    struct fy_diag *diag = fy_parser_get_diag(r->parser);
    void *cursor = NULL;
    const struct fy_diag_error *error = fy_diag_errors_iterate(diag, &cursor);
    if (error && error->line > 0) {
        r->line = error->line;
        r->column = MAX(error->column, 1);
    }
    (void)FAIL(r, "not valid YAML: %s", error && error->msg ? error->msg : "cannot read on from here");
    fy_diag_unref(diag);
}

static bool advance(struct reader *r)
{
    fy_parser_event_free(r->parser, r->event);
    r->event = fy_parser_parse(r->parser);
    if (!r->event) {
        report_syntax(r);
        return false;
    }
    const struct fy_mark *mark = fy_event_start_mark(r->event);
    if (mark && mark->line >= 0 && mark->column >= 0) {
        r->line = mark->line + 1;
        r->column = mark->column + 1;
    }
    return true;
}

static struct slice token_text(struct fy_token *token)
{
    size_t len = 0;
    const char *text = token ? fy_token_get_text(token, &len) : NULL;
    return text ? (struct slice){ text, len } : slice_of("");
}

static bool charge(struct reader *r, size_t weight, int depth)
{
    r->weight += weight;
    if (r->weight > 2 * KIT_SIZE_LIMIT)
        return FAIL(r, "aliases expand the descriptor past the size limit of 512 KiB") != NULL;
    if (depth > KIT_DEPTH_LIMIT)
        return FAIL(r, "nested deeper than the limit of %d levels", KIT_DEPTH_LIMIT) != NULL;
    return true;
}

static struct yaml_node *read_node(struct reader *r, int depth);

static struct yaml_node *read_alias(struct reader *r, int depth)
{
    AUTO_FREE char *name = slice_dup(token_text(r->event->alias.anchor));
    const json_t *index = json_object_get(r->anchors, name);
    if (!index)
        return FAIL(r, "no anchor &%s is complete before this alias; quote text that starts with *", name);
    struct yaml_node *node = r->yaml->nodes[json_integer_value(index)];
    return charge(r, node->weight, depth + node->height) ? node : NULL;
}

static bool read_scalar(struct reader *r, struct yaml_node *node)
{
    struct fy_token *token = r->event->scalar.value;
    struct slice text = token_text(token);
    enum fy_scalar_style style = token ? fy_token_scalar_style(token) : FYSS_PLAIN;
    node->text = slice_dup(text);
    node->plain = style == FYSS_PLAIN;
    if ((style == FYSS_SINGLE_QUOTED || style == FYSS_DOUBLE_QUOTED) && node->column > 1)
        node->column--; /* the token starts inside the quote */
    if (memchr(text.data, '\0', text.len))
        return FAIL(r, "a string must not hold a NUL character") != NULL;
    if (!text_is_utf8(text))
        return FAIL(r, "an escape here names no Unicode character") != NULL;
    return charge(r, text.len, 0);
}

static bool read_list(struct reader *r, struct yaml_node *list, int depth)
{
    while (advance(r)) {
        if (r->event->type == FYET_SEQUENCE_END)
            return true;
        size_t mark = check_enter_index(r->check, list->count);
        struct yaml_node *item = read_node(r, depth + 1);
        check_leave(r->check, mark);
        if (!item)
            return false;
        append(&list->items, &list->count, item);
    }
    return false;
}

static void add_pair(struct yaml_node *map, json_t *seen, struct yaml_node *key, struct yaml_node *value)
{
    json_object_set_new(seen, key->text, json_integer(key->line));
    append(&map->items, &map->count, key);
    append(&map->items, &map->count, value);
}

/* "<<: *defaults" and "<<: [*a, *b]" supply the keys that the map does not state itself. */
static bool merge_defaults(struct reader *r, struct yaml_node *map, json_t *seen, struct yaml_node *from)
{
    size_t count = from->kind == YAML_LIST ? from->count : 1;
    for (size_t i = 0; i < count; i++) {
        const struct yaml_node *other = from->kind == YAML_LIST ? from->items[i] : from;
        if (other->kind != YAML_MAP)
            return FAIL(r, "the merge key << takes a map, or a list of maps") != NULL;
        for (size_t j = 0; j < other->count; j += 2)
            if (!json_object_get(seen, other->items[j]->text))
                add_pair(map, seen, other->items[j], other->items[j + 1]);
    }
    return true;
}

static bool read_map(struct reader *r, struct yaml_node *map, int depth)
{
    AUTO_JSON json_t *seen = json_object();
    struct yaml_node *defaults = NULL;
    while (advance(r)) {
        if (r->event->type == FYET_MAPPING_END)
            return !defaults || merge_defaults(r, map, seen, defaults);
        struct yaml_node *key = read_node(r, depth + 1);
        if (!key)
            return false;
        if (key->kind != YAML_SCALAR)
            return FAIL(r, "a key must be a string; quote a value that starts with {") != NULL;

        size_t mark = check_enter(r->check, key->text);
        const json_t *first = json_object_get(seen, key->text);
        if (first)
            place(check_fail(r->check, NULL, "duplicate key \"%s\", first stated on line %d", key->text,
                             (int)json_integer_value(first)),
                  key->line, key->column);
        struct yaml_node *value = advance(r) ? read_node(r, depth + 1) : NULL;
        check_leave(r->check, mark);
        if (!value)
            return false;
        if (key->plain && streq(key->text, "<<")) {
            json_object_set_new(seen, key->text, json_integer(key->line));
            defaults = value;
        } else if (!first) {
            add_pair(map, seen, key, value);
        }
    }
    return false;
}

static bool apply_tag(struct reader *r, struct yaml_node *node, const char *tag)
{
    static const char *const typed[] = { "int", "float", "bool", "null", "map", "seq", "merge" };
    const char *name = after_prefix(tag, "tag:yaml.org,2002:");
    node->plain = false;
    TABLE_EACH(row, typed)
        node->plain |= streq(name, *row);
    return node->plain || streq(name, "str") || FAIL(r, "the YAML tag %s has no meaning here", tag) != NULL;
}

static struct yaml_node *read_node(struct reader *r, int depth)
{
    enum fy_event_type type = r->event->type;
    if (type == FYET_ALIAS)
        return read_alias(r, depth);
    if (type != FYET_SCALAR && type != FYET_SEQUENCE_START && type != FYET_MAPPING_START)
        return FAIL(r, "not valid YAML: a value is missing");

    AUTO_FREE char *anchor = slice_dup(token_text(fy_event_get_anchor_token(r->event)));
    AUTO_FREE char *tag = slice_dup(token_text(fy_event_get_tag_token(r->event)));
    size_t index = r->yaml->count, weight_before = r->weight;
    struct yaml_node *node = xcalloc(1, sizeof *node);
    append(&r->yaml->nodes, &r->yaml->count, node);
    node->kind = type == FYET_SCALAR ? YAML_SCALAR : type == FYET_SEQUENCE_START ? YAML_LIST : YAML_MAP;
    node->line = r->line;
    node->column = r->column;

    if (!charge(r, 1, depth) || (node->kind == YAML_SCALAR && !read_scalar(r, node)) ||
        (*tag && !apply_tag(r, node, tag)) || (node->kind == YAML_LIST && !read_list(r, node, depth)) ||
        (node->kind == YAML_MAP && !read_map(r, node, depth)))
        return NULL;
    node->weight = r->weight - weight_before;
    for (size_t i = 0; i < node->count; i++)
        node->height = MAX(node->height, node->items[i]->height + 1);
    if (*anchor)
        json_object_set_new(r->anchors, anchor, json_integer((json_int_t)index));
    return node;
}

static bool is_blank(const struct yaml_node *node)
{
    return node->kind == YAML_SCALAR && node->plain && !*node->text;
}

/* A second document would be a policy silently absent. An empty one, left by a final "---", is harmless. */
static struct yaml_node *read_stream(struct reader *r)
{
    struct yaml_node *root = NULL;
    while (advance(r)) {
        if (r->event->type == FYET_STREAM_END)
            return root ?: FAIL(r, "the descriptor is empty; it needs at least schemaVersion and kind");
        if (r->event->type != FYET_DOCUMENT_START)
            continue;
        struct yaml_node *node = advance(r) ? read_node(r, 1) : NULL;
        if (!node)
            return NULL;
        if (root && !is_blank(node)) {
            place(check_fail(r->check, NULL, "a descriptor is one YAML document, and a second starts here"),
                  node->line, node->column);
            return NULL;
        }
        if (!is_blank(node))
            root = node;
    }
    return NULL;
}

static void discard(UNUSED struct fy_diag *diag, UNUSED void *user, UNUSED const char *text,
                    UNUSED size_t len)
{
}

void yaml_parse(struct check *c, const char *text, struct yaml *ret)
{
    struct fy_diag_cfg quiet = { .output_fn = discard, .level = FYET_ERROR, .module_mask = ~0U };
    struct fy_diag *diag = fy_diag_create(&quiet);
    fy_diag_set_collect_errors(diag, true);
    struct fy_parse_cfg settings = {
        .flags = FYPCF_QUIET | FYPCF_JSON_NONE | FYPCF_SLOPPY_FLOW_INDENTATION,
        .diag = diag,
    };
    AUTO_JSON json_t *anchors = json_object();
    struct reader r = { c, fy_parser_create(&settings), NULL, ret, anchors, .line = 1, .column = 1 };
    if (!r.parser || fy_parser_set_string(r.parser, text, strlen(text)) != 0)
        abort(); /* out of memory */
    ret->root = read_stream(&r);
    fy_parser_event_free(r.parser, r.event);
    fy_parser_destroy(r.parser);
    fy_diag_destroy(diag);
}

/* A key may itself hold dots, so the longest one that fits is meant. Returns its index, or SIZE_MAX. */
static size_t find_key(const struct yaml_node *map, const char *path)
{
    size_t best = SIZE_MAX;
    for (size_t i = 0; i < map->count; i += 2) {
        const char *rest = after_prefix(path, map->items[i]->text);
        if (rest && rest != path && strchr(".[", *rest) &&
            (best == SIZE_MAX || strlen(map->items[i]->text) > strlen(map->items[best]->text)))
            best = i;
    }
    return best;
}

const struct yaml_node *yaml_find(const struct yaml *yaml, const char *path, bool key)
{
    const struct yaml_node *node = yaml->root;
    while (node && *path) {
        if (node->kind == YAML_LIST && *path == '[') {
            char *end;
            size_t index = strtoul(path + 1, &end, 10);
            if (index >= node->count || *end != ']')
                break;
            node = node->items[index];
            path = end + 1;
        } else {
            size_t index = node->kind == YAML_MAP ? find_key(node, path) : SIZE_MAX;
            if (index == SIZE_MAX)
                break;
            const struct yaml_node *name = node->items[index];
            path += strlen(name->text);
            node = node->items[index + 1];
            if (!*path && (key || is_blank(node)))
                return name;
        }
        path += *path == '.';
    }
    return node;
}

/* As go-yaml reads them: with underscores, 0x, 0o, 0b, and a leading zero for octal. */
static json_t *number_of(const char *text)
{
    if (!strchr("+-.0123456789", text[0]))
        return NULL;
    AUTO_BUF struct buf bare = { 0 };
    for (; *text; text++)
        if (*text != '_')
            buf_add_char(&bare, *text);
    const char *all = buf_str(&bare);
    const char *digits = all + (*all == '+' || *all == '-');
    int base = after_prefix(digits, "0o") ? 8 : after_prefix(digits, "0b") ? 2 : 0;
    digits += base ? 2 : 0;

    char *end;
    errno = 0;
    long long whole = strtoll(digits, &end, base);
    if (isdigit((unsigned char)*digits) && !*end && errno == 0)
        return json_integer(*all == '-' ? -whole : whole);
    double real = strtod(all, &end);
    bool decimal = !all[strspn(all, "+-.0123456789eE")];
    return decimal && end != all && !*end && isfinite(real) ? json_real(real) : NULL;
}

json_t *yaml_scalar(const struct yaml_node *node)
{
    static const struct {
        const char *spelling;
        json_t *(*make)(void);
    } words[] = {
        { "", json_null },       { "~", json_null },      { "null", json_null },   { "Null", json_null },
        { "NULL", json_null },   { "true", json_true },   { "True", json_true },   { "TRUE", json_true },
        { "false", json_false }, { "False", json_false }, { "FALSE", json_false },
    };
    if (!node->plain)
        return json_string(node->text);
    TABLE_EACH(word, words)
        if (streq(node->text, word->spelling))
            return word->make();
    return number_of(node->text) ?: json_string(node->text);
}
