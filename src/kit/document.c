/*
 * Built from libyaml's events. An alias shares its anchor's node and is charged the node's full size and depth,
 * so whoever walks the tree does bounded work.
 *
 * libyaml reads text as the Go parser of upstream does, which descends from it. libfyaml 0.7.12 does not: an
 * empty block scalar swallows the keys after it there, and a rule would be silently absent.
 */
#include "kit/document.h"

#include <ctype.h>
#include <math.h>
#include <yaml.h>

#include "base/alloc.h"

struct reader {
    struct check *check;
    const char *text;
    yaml_parser_t parser;
    yaml_event_t event;
    struct document *document;
    json_t *anchors; /* name to index in document->nodes */
    size_t weight;
    int line, column; /* of the event */
};

void document_free(struct document *document)
{
    for (size_t i = 0; i < document->count; i++) {
        free(document->nodes[i]->text);
        free(document->nodes[i]->items);
        free(document->nodes[i]);
    }
    free(document->nodes);
    *document = (struct document){ 0 };
}

static void append(struct node ***items, size_t *count, struct node *node)
{
    if ((*count & (*count - 1)) == 0)
        *items = xreallocarray(*items, MAX(*count * 2, 1), sizeof(struct node *));
    (*items)[(*count)++] = node;
}

static void place(json_t *problem, int line, int column)
{
    json_object_set_new(problem, "line", json_integer(line));
    json_object_set_new(problem, "column", json_integer(column));
}

#define FAIL_AS(reader, code, ...)                                                                                     \
    (place(check_fail_as((reader)->check, code, NULL, __VA_ARGS__), (reader)->line, (reader)->column), NULL)
#define FAIL(reader, ...) FAIL_AS(reader, PROBLEM_OTHER, __VA_ARGS__)

/* What text that was copied from a page often brings along. */
static const char *pasting_hint(const char *text)
{
    if (after_prefix(text, "```"))
        return "; remove the Markdown fence around it";
    return strstr(text, "\u00a0") ? "; the file holds no-break spaces, which YAML does not take for spaces" : "";
}

static bool advance(struct reader *r)
{
    yaml_event_delete(&r->event);
    bool parsed = yaml_parser_parse(&r->parser, &r->event);
    yaml_mark_t mark = parsed ? r->event.start_mark : r->parser.problem_mark;
    r->line = (int)mark.line + 1;
    r->column = (int)mark.column + 1;
    if (parsed)
        return true;

    /* libyaml has one code for every syntax error, so only its words can say which hint fits. */
    const char *context = r->parser.context;
    AUTO_FREE char *where =
        context ? xasprintf(" %s that starts on line %zu", context, r->parser.context_mark.line + 1) : NULL;
    const char *hint = strstr(context ?: "", "alias")  ? "; quote text that starts with *"
                       : strstr(context ?: "", "flow") ? "; between [ ] or { }, quote text that holds ${{ }} or a comma"
                                                       : "";
    if (streq(context, "while scanning for the next token"))
        return FAIL(r,
                    "not valid YAML: no value can start with this character; quote it, and indent with "
                    "spaces, not tabs%s",
                    pasting_hint(r->text)) != NULL;
    return FAIL(r, "not valid YAML: %s%s%s%s", r->parser.problem ?: "out of memory", where ?: "", hint,
                pasting_hint(r->text)) != NULL;
}

static bool charge(struct reader *r, size_t weight, int depth)
{
    r->weight += weight;
    if (r->weight > 2 * (size_t)KIT_SIZE_LIMIT)
        return FAIL_AS(r, PROBLEM_TOO_LARGE, "aliases expand the descriptor past the size limit of 512 KiB") != NULL;
    if (depth > KIT_DEPTH_LIMIT)
        return FAIL(r, "nested deeper than the limit of %d levels", KIT_DEPTH_LIMIT) != NULL;
    return true;
}

static struct node *read_node(struct reader *r, int depth);

static struct node *read_alias(struct reader *r, int depth)
{
    const char *name = (const char *)r->event.data.alias.anchor;
    const json_t *index = json_object_get(r->anchors, name);
    if (!index)
        return FAIL(r, "no anchor &%s is complete before this alias; quote text that starts with *", name);
    struct node *node = r->document->nodes[json_integer_value(index)];
    return charge(r, node->weight, depth + node->height) ? node : NULL;
}

static bool read_scalar(struct reader *r, struct node *node)
{
    struct slice text = { (const char *)r->event.data.scalar.value, r->event.data.scalar.length };
    node->text = slice_dup(text);
    node->plain = r->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    if (memchr(text.data, '\0', text.len))
        return FAIL(r, "a string must not hold a NUL character") != NULL;
    return charge(r, text.len, 0);
}

static bool read_list(struct reader *r, struct node *list, int depth)
{
    while (advance(r)) {
        if (r->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        size_t mark = check_enter_index(r->check, list->count);
        struct node *item = read_node(r, depth + 1);
        check_leave(r->check, mark);
        if (!item)
            return false;
        append(&list->items, &list->count, item);
    }
    return false;
}

static void add_pair(struct node *map, json_t *seen, struct node *key, struct node *value)
{
    json_object_set_new(seen, key->text, json_integer(key->line));
    append(&map->items, &map->count, key);
    append(&map->items, &map->count, value);
}

/* "<<: *defaults" and "<<: [*a, *b]" supply the keys that the map does not state itself. */
static bool merge_defaults(struct reader *r, struct node *map, json_t *seen, struct node *from)
{
    size_t count = from->kind == NODE_LIST ? from->count : 1;
    for (size_t i = 0; i < count; i++) {
        const struct node *other = from->kind == NODE_LIST ? from->items[i] : from;
        if (other->kind != NODE_MAP)
            return FAIL(r, "the merge key << takes a map, or a list of maps") != NULL;
        for (size_t j = 0; j < other->count; j += 2)
            if (!json_object_get(seen, other->items[j]->text))
                add_pair(map, seen, other->items[j], other->items[j + 1]);
    }
    return true;
}

static bool read_map(struct reader *r, struct node *map, int depth)
{
    AUTO_JSON json_t *seen = json_object();
    struct node *defaults = NULL;
    while (advance(r)) {
        if (r->event.type == YAML_MAPPING_END_EVENT)
            return !defaults || merge_defaults(r, map, seen, defaults);
        struct node *key = read_node(r, depth + 1);
        if (!key)
            return false;
        if (key->kind != NODE_SCALAR)
            return FAIL(r, "a key must be a string; quote a value that starts with {") != NULL;

        size_t mark = check_enter(r->check, key->text);
        const json_t *first = json_object_get(seen, key->text);
        if (first)
            place(check_fail(r->check, NULL, "duplicate key \"%s\", first stated on line %d", key->text,
                             (int)json_integer_value(first)),
                  key->line, key->column);
        struct node *value = advance(r) ? read_node(r, depth + 1) : NULL;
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

static bool apply_tag(struct reader *r, struct node *node, const char *tag)
{
    static const char *const typed[] = { "int", "float", "bool", "null", "map", "seq", "merge" };
    const char *name = after_prefix(tag, "tag:yaml.org,2002:");
    node->plain = false;
    TABLE_EACH(row, typed)
        node->plain |= streq(name, *row);
    return node->plain || streq(name, "str") || FAIL(r, "the YAML tag %s has no meaning here", tag) != NULL;
}

static struct node *read_node(struct reader *r, int depth)
{
    const yaml_event_t *event = &r->event;
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(r, depth);

    /* The data of the three events that start a node all begin with these two fields. */
    AUTO_FREE char *anchor = xstrdup((const char *)event->data.scalar.anchor ?: "");
    AUTO_FREE char *tag = xstrdup((const char *)event->data.scalar.tag ?: "");
    size_t index = r->document->count, weight_before = r->weight;
    struct node *node = xcalloc(1, sizeof *node);
    append(&r->document->nodes, &r->document->count, node);
    node->kind = event->type == YAML_SCALAR_EVENT           ? NODE_SCALAR
                 : event->type == YAML_SEQUENCE_START_EVENT ? NODE_LIST
                                                            : NODE_MAP;
    node->line = r->line;
    node->column = r->column;

    if (!charge(r, 1, depth) || (node->kind == NODE_SCALAR && !read_scalar(r, node)) ||
        (*tag && !apply_tag(r, node, tag)) || (node->kind == NODE_LIST && !read_list(r, node, depth)) ||
        (node->kind == NODE_MAP && !read_map(r, node, depth)))
        return NULL;
    node->weight = r->weight - weight_before;
    for (size_t i = 0; i < node->count; i++)
        node->height = MAX(node->height, node->items[i]->height + 1);
    if (*anchor)
        json_object_set_new(r->anchors, anchor, json_integer((json_int_t)index));
    return node;
}

static bool is_blank(const struct node *node)
{
    return node->kind == NODE_SCALAR && node->plain && !*node->text;
}

/* A second document would be a policy silently absent. An empty one, left by a final "---", is harmless. */
static struct node *read_stream(struct reader *r)
{
    struct node *root = NULL;
    while (advance(r)) {
        if (r->event.type == YAML_STREAM_END_EVENT)
            return root ?: FAIL(r, "the descriptor is empty; it needs at least schemaVersion and kind");
        if (r->event.type != YAML_DOCUMENT_START_EVENT)
            continue;
        struct node *node = advance(r) ? read_node(r, 1) : NULL;
        if (!node)
            return NULL;
        if (root && !is_blank(node)) {
            place(check_fail(r->check, NULL, "a descriptor is one YAML document, and a second starts here"), node->line,
                  node->column);
            return NULL;
        }
        if (!is_blank(node))
            root = node;
    }
    return NULL;
}

static unsigned long take_unicode_escape(const char **text)
{
    const char *digits = after_prefix(*text, "\\u");
    if (!digits || strspn(digits, "0123456789abcdefABCDEF") < 4)
        return 0;
    char hex[5] = { 0 };
    memcpy(hex, digits, 4);
    *text = digits + 4;
    return strtoul(hex, NULL, 16);
}

/* JSON spells a character past U+FFFF as two surrogates, which YAML lacks. Null unless `text` is such JSON. */
static char *join_surrogates(const char *text)
{
    AUTO_JSON json_t *as_json = strcasestr(text, "\\ud") ? json_loads(text, 0, NULL) : NULL;
    if (!as_json)
        return NULL;
    AUTO_BUF struct buf out = { 0 };
    while (*text) {
        const char *rest = text;
        unsigned long high = take_unicode_escape(&rest);
        if (high >= 0xd800 && high < 0xdc00) {
            buf_printf(&out, "\\U%08lx", 0x10000 + ((high - 0xd800) << 10) + take_unicode_escape(&rest) - 0xdc00);
            text = rest;
        } else {
            size_t len = *text == '\\' ? 2 : 1;
            buf_add(&out, text, len);
            text += len;
        }
    }
    return buf_take(&out);
}

/* libyaml compares each %TAG directive with all the earlier ones. */
static bool has_many_directives(const char *text)
{
    size_t count = 0;
    while ((text = strstr(text, "\n%TAG")) && ++count <= KIT_DEPTH_LIMIT)
        text++;
    return count > KIT_DEPTH_LIMIT;
}

void document_parse(struct check *c, const char *text, struct document *ret)
{
    if (has_many_directives(text)) {
        check_fail(c, NULL, "more %%TAG directives than the limit of %d", KIT_DEPTH_LIMIT);
        return;
    }
    AUTO_FREE char *joined = join_surrogates(text);
    AUTO_JSON json_t *anchors = json_object();
    struct reader r = { .check = c, .text = text, .document = ret, .anchors = anchors };
    if (!yaml_parser_initialize(&r.parser))
        abort(); /* out of memory */
    text = joined ?: text;
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)text, strlen(text));
    ret->root = read_stream(&r);
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
}

/* A key may itself hold dots, so the longest one that fits is meant. Returns its index, or SIZE_MAX. */
static size_t find_key(const struct node *map, const char *path)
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

const struct node *document_find(const struct document *document, const char *path, bool key)
{
    const struct node *node = document->root;
    while (node && *path) {
        if (node->kind == NODE_LIST && *path == '[') {
            char *end;
            size_t index = strtoul(path + 1, &end, 10);
            if (index >= node->count || *end != ']')
                break;
            node = node->items[index];
            path = end + 1;
        } else {
            size_t index = node->kind == NODE_MAP ? find_key(node, path) : SIZE_MAX;
            if (index == SIZE_MAX)
                break;
            const struct node *name = node->items[index];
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

json_t *node_value(const struct node *node)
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
