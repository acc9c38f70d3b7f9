/* The syntax is that of gitignore(5). */
#include "tree/ignore.h"

#include <fnmatch.h>
#include <limits.h>

#include "tree/node.h"

enum {
    MAX_RULES = 4000, /* for one folder, with those above it. A sandbox could otherwise make a scan take hours */
};

struct ignore_rules {
    const struct ignore_rules *earlier;
    size_t count;
    size_t folder_len; /* of the path of the folder that holds its file, with a slash */
    const char *pattern;
    bool is_anchored, is_negated;
};

static struct slice without_line_end(struct slice line)
{
    while (line.len > 0 && (line.data[line.len - 1] == '\r' || line.data[line.len - 1] == ' '))
        line.len--;
    if (line.len > 0 && line.data[line.len - 1] == '/')
        line.len--;
    return line;
}

const struct ignore_rules *ignore_parse(const struct ignore_rules *above, const char *path, struct slice text)
{
    const struct ignore_rules *last = above;
    for (struct slice rest = slice_skip_bom(text), line; slice_take_field(&rest, '\n', &line);) {
        line = without_line_end(line);
        if (line.len == 0 || line.data[0] == '#' || line.len > NAME_MAX)
            continue;
        /* A part of the rules could ignore what the rest would take back. */
        if (last && last->count == MAX_RULES)
            return above;
        struct ignore_rules *rule = tree_alloc(1, sizeof *rule);
        rule->earlier = last;
        rule->count = last ? last->count + 1 : 1;
        rule->folder_len = *path ? strlen(path) + 1 : 0;
        rule->is_negated = slice_take_prefix(&line, "!");
        rule->is_anchored = memchr(line.data, '/', line.len) != NULL;
        slice_take_prefix(&line, "/");
        rule->pattern = tree_keep_text(line);
        last = rule;
    }
    return last;
}

const struct ignore_rules *ignore_usual(void)
{
    return ignore_parse(NULL, "", slice_of("node_modules\n.venv\n__pycache__\n.tox\n.gradle\n.next\n.cache\n"));
}

static bool part_matches(struct slice pattern, struct slice name)
{
    char pattern_text[NAME_MAX + 1] = "", name_text[NAME_MAX + 1] = "";
    memcpy(pattern_text, pattern.data, MIN(pattern.len, NAME_MAX));
    memcpy(name_text, name.data, MIN(name.len, NAME_MAX));
    return fnmatch(pattern_text, name_text, 0) == 0;
}

/* On a mismatch only the last "**" takes one more name, so that the time stays a product of the two lengths. */
static bool path_matches(struct slice pattern, struct slice path)
{
    struct slice after_stars = { 0 }, path_at_stars = { 0 }, part, name;
    while (path.len > 0) {
        bool has_part = slice_take_field(&pattern, '/', &part);
        if (has_part && slice_is(part, "**")) {
            if (pattern.len == 0)
                return true;
            after_stars = pattern;
            path_at_stars = path;
            continue;
        }
        if (has_part && slice_take_field(&path, '/', &name) && part_matches(part, name))
            continue;
        if (!slice_take_field(&path_at_stars, '/', &name))
            return false;
        pattern = after_stars;
        path = path_at_stars;
    }
    return pattern.len == 0;
}

bool ignore_matches(const struct ignore_rules *rules, const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    for (const struct ignore_rules *rule = rules; rule; rule = rule->earlier) {
        bool matches = rule->is_anchored ? path_matches(slice_of(rule->pattern), slice_of(path + rule->folder_len))
                                         : fnmatch(rule->pattern, name, 0) == 0;
        if (matches)
            return !rule->is_negated;
    }
    return false;
}
