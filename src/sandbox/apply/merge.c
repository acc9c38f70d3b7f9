#include "sandbox/apply/merge.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "sandbox/apply/seen.h"

enum {
    MODE_DIGITS = 6,
};

static void set_entry(json_t *change, const char *key, struct slice mode, struct slice id)
{
    if (!slice_is(mode, "000000"))
        json_object_set_new(change, key, json_sprintf("%.*s %.*s", SLICE_ARGS(mode), SLICE_ARGS(id)));
}

/* Each is ":OLD-MODE NEW-MODE OLD-ID NEW-ID STATUS", a NUL, the path and a NUL. */
bool merge_parse_changes(struct slice raw, json_t *changes)
{
    for (struct slice line, name; slice_take_field(&raw, '\0', &line) && slice_take_field(&raw, '\0', &name);) {
        struct slice old_mode, new_mode, old_id, new_id;
        if (!slice_take_prefix(&line, ":") || !slice_take_field(&line, ' ', &old_mode) ||
            !slice_take_field(&line, ' ', &new_mode) || !slice_take_field(&line, ' ', &old_id) ||
            !slice_take_field(&line, ' ', &new_id) || slice_is(line, "U"))
            return false;
        json_t *change = json_object();
        set_entry(change, "old", old_mode, old_id);
        set_entry(change, "new", new_mode, new_id);
        AUTO_FREE char *path = slice_dup(name);
        json_object_set_new_nocheck(changes, path, change);
    }
    return true;
}

int merge_list_changes_at(struct git_place place, const char *from, const char *to, json_t *changes, struct error *err)
{
    AUTO_BUF struct buf raw = { 0 };
    int r = git_run(place, ARGV("diff-tree", "-r", "-z", "--no-renames", from, to), (struct git_call){ .output = &raw },
                    err);
    if (r < 0)
        return r;
    merge_parse_changes(buf_slice(&raw), changes);
    return 0;
}

static const char *id_of(const char *entry)
{
    return entry + MODE_DIGITS + 1;
}

static bool is_file(const char *entry)
{
    return entry && (after_prefix(entry, "100644 ") || after_prefix(entry, "100755 "));
}

static int write_blob(const struct stage *stage, const char *entry, const char *path, struct error *err)
{
    AUTO_CLOSE int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return error_errno(err, "cannot make %s", path);
    return git_run(stage_place(stage), ARGV("cat-file", "blob", id_of(entry)), (struct git_call){ .output_file = file },
                   err);
}

/* `entries` are ours, the base and theirs. `ret` stays null for a conflict. */
static int merge_lines(const struct stage *stage, const char *const entries[3], char **ret, struct error *err)
{
    AUTO_STRV struct strv files = { 0 };
    for (int i = 0; i < 3; i++) {
        strv_add_owned(&files, xasprintf("%s/version-%d", stage->path, i));
        int r = write_blob(stage, entries[i], files.items[i], err);
        if (r < 0)
            return r;
    }
    /* Its status counts the conflicts, and it fails on a binary file. */
    AUTO_ERROR struct error conflict = { 0 };
    AUTO_BUF struct buf merged = { 0 };
    if (git_run(stage_place(stage), ARGV("merge-file", "-q", "-p", files.items[0], files.items[1], files.items[2]),
                (struct git_call){ .output = &merged }, &conflict) < 0)
        return 0;
    return git_run_for_line(stage_place(stage), ARGV("hash-object", "-w", "--no-filters", "--stdin"),
                            buf_slice(&merged), ret, err);
}

/* `ret` gets an entry, and stays null for a conflict. */
static int merge_file(const struct stage *stage, const char *base, const char *ours, const char *theirs, char **ret,
                      struct error *err)
{
    if (!is_file(base) || !is_file(ours) || !is_file(theirs))
        return 0;
    AUTO_FREE char *id = NULL;
    int r = 0;
    if (streq(id_of(ours), id_of(base)))
        id = xstrdup(id_of(theirs));
    else if (streq(id_of(theirs), id_of(base)) || streq(id_of(theirs), id_of(ours)))
        id = xstrdup(id_of(ours));
    else
        r = merge_lines(stage, (const char *const[]){ ours, base, theirs }, &id, err);
    if (id)
        *ret = xasprintf("%.*s %s", MODE_DIGITS, strncmp(ours, base, MODE_DIGITS) == 0 ? theirs : ours, id);
    return r;
}

static bool is_same(const char *a, const char *b)
{
    return a == b || streq(a, b);
}

static bool is_submodule(const char *entry)
{
    return entry && after_prefix(entry, "160000 ");
}

/* Returns whether it can be merged. `ret` gets an entry, and stays null if the path is to go. */
static int merge_entry(const struct stage *stage, const char *base, const char *ours, const char *theirs, char **ret,
                       struct error *err)
{
    if (is_same(base, ours) || is_same(base, theirs)) {
        const char *changed = is_same(base, ours) ? theirs : ours;
        *ret = changed ? xstrdup(changed) : NULL;
        return 1;
    }
    int r = merge_file(stage, base, ours, theirs, ret, err);
    return r < 0 ? r : *ret != NULL;
}

/* The same, with a second try from the version that both sides last had. */
static int merge_path(const struct stage *stage, const char *path, const json_t *our_change, const json_t *their_change,
                      char **ret, struct error *err)
{
    const char *ours = json_get_str(our_change, "new"), *theirs = json_get_str(their_change, "new");
    int r = merge_entry(stage, json_get_str(their_change, "old"), ours, theirs, ret, err);
    if (r != 0 || is_submodule(ours) || is_submodule(theirs))
        return r;
    AUTO_FREE char *seen = NULL;
    r = seen_find(stage, path, &seen, err);
    return r <= 0 ? r : merge_entry(stage, seen, ours, theirs, ret, err);
}

/* Appends each file of `upper` that stands where one of `lower` needs a folder, or else that one. */
static void find_files_in_the_way(const json_t *upper, const json_t *lower, bool names_upper, struct strv *found)
{
    JSON_EACH_KEY(path, value, lower) {
        AUTO_FREE char *folder = xstrdup(path);
        for (char *slash; json_is_string(value) && (slash = strrchr(folder, '/'));) {
            *slash = '\0';
            if (json_get_str(upper, folder))
                strv_add(found, names_upper ? folder : path);
        }
    }
}

/* A file of ours makes way for theirs only if it is the version that both sides had, which they have replaced. */
static int make_way(const struct stage *stage, const json_t *ours, json_t *entries, struct strv *conflicts,
                    struct error *err)
{
    AUTO_JSON json_t *kept = json_object();
    JSON_EACH_KEY(path, change, ours)
        if (!json_object_get(entries, path))
            json_object_set_nocheck(kept, path, json_object_get(change, "new"));
    AUTO_STRV struct strv in_the_way = { 0 };
    find_files_in_the_way(kept, entries, true, &in_the_way);
    find_files_in_the_way(entries, kept, false, &in_the_way);
    strv_sort_unique(&in_the_way);
    STRV_EACH(path, &in_the_way) {
        AUTO_FREE char *seen = NULL;
        int r = seen_find(stage, path, &seen, err);
        if (r < 0)
            return r;
        if (streq(seen, json_get_str(kept, path)))
            json_object_set_new_nocheck(entries, path, json_null());
        else
            strv_add(conflicts, path);
    }
    return 0;
}

int merge_changes(const struct stage *stage, const json_t *ours, const json_t *theirs, json_t *entries,
                  struct strv *conflicts, struct buf *blobs, struct error *err)
{
    JSON_EACH_KEY(path, their_change, theirs) {
        const json_t *our_change = json_object_get(ours, path);
        if (!our_change)
            json_object_set_nocheck(entries, path, json_object_get(their_change, "new") ?: json_null());
        if (!our_change || json_equal(our_change, their_change))
            continue;
        AUTO_FREE char *merged = NULL;
        int is_merged = merge_path(stage, path, our_change, their_change, &merged, err);
        if (is_merged < 0)
            return is_merged;
        if (!is_merged)
            strv_add(conflicts, path);
        if (!is_merged || is_same(merged, json_get_str(our_change, "new")))
            continue;
        json_object_set_new_nocheck(entries, path, merged ? json_string(merged) : json_null());
        if (is_file(merged))
            buf_printf(blobs, "%s\n", id_of(merged));
    }
    return make_way(stage, ours, entries, conflicts, err);
}

static void format_entry(const char *entry, const char *path, struct buf *out)
{
    buf_printf(out, "%s\t%s", entry, path);
    buf_add_char(out, '\0');
}

/* Mode 0 removes a path, whatever the id. Those go first, to make room for folders. */
void merge_format_entries(const struct stage *stage, const json_t *entries, struct buf *out)
{
    AUTO_FREE char *removal = xasprintf("0 %s", stage_empty_tree(stage));
    JSON_EACH_KEY(path, entry, entries)
        if (json_is_null(entry))
            format_entry(removal, path, out);
    JSON_EACH_KEY(path, entry, entries)
        if (!json_is_null(entry))
            format_entry(json_string_value(entry), path, out);
}

static int write_tree(const struct stage *stage, const char *start, const json_t *entries, char **ret,
                      struct error *err)
{
    int r = git_run(stage_place(stage), ARGV("read-tree", start), (struct git_call){ 0 }, err);
    if (r < 0)
        return r;
    AUTO_BUF struct buf input = { 0 };
    merge_format_entries(stage, entries, &input);
    r = git_run(stage_place(stage), ARGV("update-index", "-z", "--index-info"),
                (struct git_call){ .input = buf_slice(&input) }, err);
    if (r < 0)
        return r;
    /* A partial clone lacks the files that were never checked out. */
    return git_run_for_line(stage_place(stage), ARGV("write-tree", "--missing-ok"), slice_of(""), ret, err);
}

int merge_commits(const struct stage *stage, const char *base, const char *ours, const char *theirs, char **ret,
                  struct strv *conflicts, struct error *err)
{
    AUTO_JSON json_t *our_changes = json_object(), *their_changes = json_object(), *entries = json_object();
    int r = merge_list_changes(stage, base, ours, our_changes, err);
    if (r < 0)
        return r;
    r = merge_list_changes(stage, base, theirs, their_changes, err);
    if (r < 0)
        return r;
    AUTO_BUF struct buf blobs = { 0 };
    r = merge_changes(stage, our_changes, their_changes, entries, conflicts, &blobs, err);
    if (r < 0 || conflicts->len > 0 || json_object_size(entries) == 0)
        return r;
    return write_tree(stage, ours, entries, ret, err);
}
