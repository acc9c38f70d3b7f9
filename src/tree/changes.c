#include "tree/changes.h"

#include "base/alloc.h"
#include "base/text.h"

struct search {
    const struct comparison *comparison;
    struct changes *changes;
    struct buf path;
};

void changes_free(struct changes *changes)
{
    buf_free(&changes->list);
    strv_free(&changes->uncovered);
    strv_free(&changes->reasons);
    strv_free(&changes->repositories);
}

static void add_uncovered(struct changes *changes, const char *path, const struct node *node)
{
    static const char *const reasons[] = {
        [OMITTED_IGNORED] = REASON_IGNORED,        [OMITTED_TOO_LARGE] = "past the size limit",
        [OMITTED_TOO_MANY] = "too many files",     [OMITTED_TOO_DEEP] = "too deep",
        [OMITTED_UNREADABLE] = "unreadable",       [OMITTED_OWN_STATE] = "kitbox's own",
        [OMITTED_NO_ROOM] = "no room on the disk",
    };
    strv_add_owned(&changes->uncovered, xasprintf("%s%s", path, node->kind == NODE_FOLDER ? "/" : ""));
    strv_add(&changes->reasons, reasons[node->omitted]);
}

static void add_change(struct search *search, const struct node *before, const struct node *after)
{
    if (search->comparison->only_covered && (node_is_omitted(before) || node_is_omitted(after)))
        return;
    struct change change = { .path = tree_keep_text(buf_slice(&search->path)), .before = before, .after = after };
    change.is_held = (!node_is_folder(before ?: after) || node_is_omitted(before ?: after)) &&
                     held_matches(search->comparison->held, change.path);
    buf_add(&search->changes->list, &change, sizeof change);
}

static bool has_objects(const struct node *git_folder)
{
    const struct node *objects = node_child(git_folder, "objects");
    for (size_t i = 0; objects && i < objects->child_count; i++)
        if (objects->children[i].child_count > 0 || objects->children[i].omitted)
            return true;
    return false;
}

/* The guard keeps the skeleton of a git folder in place, whatever is deleted. */
static bool has_lost_history(const struct node *before, const struct node *after)
{
    return !node_is_git_folder(after) || (has_objects(before) && !has_objects(after));
}

/* The index changes at each `git status`, and is no news. */
static void compare_git_folders(struct search *search, const struct node *before, const struct node *after)
{
    if (before && node_is_git_folder(before) && has_lost_history(before, after)) {
        add_change(search, before, NULL);
        return;
    }
    static const char *const ref_names[] = { "HEAD", "refs", "packed-refs", "reftable" };
    TABLE_EACH(name, ref_names) {
        if (!node_same(node_child(before, *name), node_child(after, *name))) {
            strv_add(&search->changes->repositories, buf_str(&search->path));
            return;
        }
    }
}

static void compare(struct search *search, const struct node *before, const struct node *after, const struct node *host,
                    bool is_selected);

/* A folder that comes or goes with files in it needs no line of its own. */
static bool folder_is_news(const struct node *before, const struct node *after)
{
    return before && after ? before->mode != after->mode : (before ?: after)->child_count == 0;
}

static bool host_has_folder_already(const struct search *search, const struct node *after, const struct node *host)
{
    if (!search->comparison->host)
        return false;
    return search->path.len == 0 || (after && host ? after->mode == host->mode : after == host);
}

static void compare_folders(struct search *search, const struct node *before, const struct node *after,
                            const struct node *host, bool is_selected)
{
    if (node_same(before, after))
        return;
    if (node_is_omitted(before) || node_is_omitted(after)) {
        /* Only its coming and going is known, and a private workspace cannot apply that. */
        if (is_selected && (!before || !after) && !search->comparison->host)
            add_change(search, before, after);
        return;
    }
    if (is_selected && folder_is_news(before, after) && !host_has_folder_already(search, after, host))
        add_change(search, before, after);
    for (struct side_by_side walk = { { before, after } }; side_by_side_next(&walk);) {
        const struct node *old = walk.children[0], *new = walk.children[1];
        if (node_same(old, new) || (search->comparison->host && name_is_dot_git(walk.name)))
            continue;
        size_t above = path_enter(&search->path, walk.name);
        enum selection selection = is_selected ? SELECTED : paths_select(search->comparison->paths, search->path.data);
        if (selection == SELECTED && name_is_dot_git(walk.name) && !node_as_leaf(old) && !node_as_leaf(new))
            compare_git_folders(search, old, new);
        else if (selection != SELECTED_NOT)
            compare(search, old, new, node_child(host, walk.name), selection == SELECTED);
        path_leave(&search->path, above);
    }
}

static void compare(struct search *search, const struct node *before, const struct node *after, const struct node *host,
                    bool is_selected)
{
    const struct node *old = node_as_leaf(before), *new = node_as_leaf(after);
    bool host_has_it = search->comparison->host && node_same(new, node_as_leaf(host));
    if (is_selected && !node_same(old, new) && !host_has_it)
        add_change(search, old, new);
    compare_folders(search, node_as_folder(before), node_as_folder(after), node_as_folder(host), is_selected);
}

static int compare_contents(const struct node *a, const struct node *b)
{
    return a->kind != b->kind ? a->kind - b->kind : memcmp(&a->hash, &b->hash, sizeof a->hash);
}

/* Of those with the same contents the deleted come first, and each kind stays in the order of its paths. */
static int by_contents(const void *first, const void *second)
{
    const struct change *a = *(const struct change *const *)first, *b = *(const struct change *const *)second;
    int order = compare_contents(a->before ?: a->after, b->before ?: b->after);
    if (order != 0)
        return order;
    return !a->before != !b->before ? !a->before - !b->before : (a > b) - (a < b);
}

static bool may_be_renamed(const struct change *change)
{
    const struct node *node = change->before ?: change->after;
    return !(change->before && change->after) && node->kind != NODE_FOLDER && !node->omitted && node->size > 0;
}

/* Pairs a file that was deleted with one of the same contents that was added. The first loses its path. */
static void pair_renames(struct changes *changes)
{
    AUTO_FREE struct change **sorted = xcalloc(changes_count(changes) + 1, sizeof(struct change *));
    size_t count = 0;
    for (size_t i = 0; i < changes_count(changes); i++)
        if (may_be_renamed(changes_at(changes, i)))
            sorted[count++] = changes_at(changes, i);
    qsort(sorted, count, sizeof(struct change *), by_contents);

    for (size_t gone = 0, i = 0; i < count; i++) {
        struct change *added = sorted[i];
        if (added->before)
            continue;
        while (gone < i && (sorted[gone]->after || compare_contents(sorted[gone]->before, added->after) != 0))
            gone++;
        if (gone == i)
            continue;
        struct change *deleted = sorted[gone++];
        added->from = take_ptr(&deleted->path);
        added->before = deleted->before;
        added->is_held = added->is_held || deleted->is_held;
    }
}

static void put_held_first(struct changes *changes)
{
    struct buf sorted = { 0 };
    for (int is_held = 1; is_held >= 0; is_held--)
        for (size_t i = 0; i < changes_count(changes); i++)
            if (changes_at(changes, i)->path && changes_at(changes, i)->is_held == is_held)
                buf_add(&sorted, changes_at(changes, i), sizeof(struct change));
    buf_free(&changes->list);
    changes->list = sorted;
}

static void find_omissions(struct changes *changes, const struct node *a, const struct node *b,
                           const struct strv *paths, struct buf *path)
{
    for (struct side_by_side walk = { { a, b } }; side_by_side_next(&walk);) {
        const struct node *first = walk.children[0], *second = walk.children[1];
        const struct node *omitted = node_is_omitted(first) ? first : node_is_omitted(second) ? second : NULL;
        if (!omitted && !node_is_folder(first) && !node_is_folder(second))
            continue;
        size_t above = path_enter(path, walk.name);
        if (!omitted)
            find_omissions(changes, first, second, paths, path);
        else if (paths_select(paths, path->data) != SELECTED_NOT)
            add_uncovered(changes, path->data, omitted);
        path_leave(path, above);
    }
}

void changes_add_omissions(struct changes *changes, const struct node *top, const struct strv *paths)
{
    AUTO_BUF struct buf path = { 0 };
    find_omissions(changes, top, NULL, paths, &path);
}

void changes_find(const struct comparison *comparison, struct changes *ret)
{
    struct search search = { .comparison = comparison, .changes = ret };
    buf_add_str(&search.path, "");
    bool is_selected = paths_select(comparison->paths, "") == SELECTED;
    compare(&search, comparison->before, comparison->after, comparison->host, is_selected);
    find_omissions(ret, comparison->before, comparison->after, comparison->paths, &search.path);
    buf_free(&search.path);
    pair_renames(ret);
    put_held_first(ret);
}

json_t *path_as_json(const char *path, bool printable)
{
    if (!printable && text_is_utf8(slice_of(path)))
        return json_string(path);
    AUTO_FREE char *text = text_printable(path);
    return json_string(text);
}

static const char *word_for(const struct change *change)
{
    if (change->from)
        return "renamed";
    if (!change->before)
        return "added";
    return change->after ? "modified" : "deleted";
}

static json_t *describe_change(const struct change *change, bool printable)
{
    bool is_folder = node_is_folder(change->before ?: change->after);
    AUTO_FREE char *path = xasprintf("%s%s", *change->path ? change->path : ".", is_folder ? "/" : "");
    return json_pack("{s:o, s:s, s:b, s:o*}", "path", path_as_json(path, printable), "change", word_for(change), "held",
                     change->is_held, "from", change->from ? path_as_json(change->from, printable) : NULL);
}

static json_t *describe_paths(const struct strv *paths, size_t most, bool printable)
{
    json_t *list = json_array();
    for (size_t i = 0; i < MIN(paths->len, most); i++)
        json_array_append_new(list, path_as_json(paths->items[i], printable));
    return list;
}

static void count(json_t *counts, const char *what)
{
    json_t *number = json_object_get(counts, what);
    json_integer_set(number, json_integer_value(number) + 1);
}

json_t *changes_describe(const struct changes *changes, size_t most, bool printable)
{
    json_t *list = json_array();
    json_t *counts = json_pack("{s:i, s:i, s:i, s:i, s:i, s:I}", "added", 0, "modified", 0, "deleted", 0, "renamed", 0,
                               "held", 0, "uncovered", (json_int_t)changes->uncovered.len);
    for (size_t i = 0; i < changes_count(changes); i++) {
        const struct change *change = changes_at(changes, i);
        count(counts, word_for(change));
        if (change->is_held)
            count(counts, "held");
        if (i < most)
            json_array_append_new(list, describe_change(change, printable));
    }
    return json_pack("{s:o, s:o, s:o, s:o, s:o}", "changes", list, "uncovered",
                     describe_paths(&changes->uncovered, most, printable), "reasons",
                     describe_paths(&changes->reasons, most, false), "repositories",
                     describe_paths(&changes->repositories, most, printable), "counts", counts);
}
