/*
 * Input: a form, then bytes in that form. The main one makes changes in three folders, a base and two copies of it. They
 * are scanned, compared and merged, and each is written over another. A folder must then hold what was asked for, and
 * nothing outside may be touched.
 */
#include <git2.h>
#include <stdio.h>

#include "base/fs.h"
#include "fuzz.h"
#include "scratch.h"
#include "tree/cache.h"
#include "tree/capture.h"
#include "tree/helper/patch.h"
#include "tree/ignore.h"
#include "tree/listing.h"
#include "tree/merge.h"
#include "tree/objects.h"
#include "tree/write.h"

enum {
    MAX_CHANGES = 40,
    MAX_PATH_BYTES = 100,
};

enum form {
    FORM_CHANGES, /* a change a line: its side, its kind, "PATH>TEXT" */
    FORM_LISTING,
    FORM_IGNORE, /* a path, and on the other lines a .gitignore */
    FORM_TEXTS,  /* three, with a NUL between them */
    FORMS,
};

enum side {
    BASE,
    HOST,
    SANDBOX,
    SIDES,
};

static const struct strv no_paths;

static void change(int top, unsigned kind, const char *path, const char *text)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    AUTO_FREE char *folder = xstrndup(path, (size_t)(name - path));
    AUTO_CLOSE int dir = open_below(top, folder, O_PATH | O_DIRECTORY);
    if (dir < 0 || !listing_name_is_sound(slice_of(name)) || after_prefix(name, ".kitbox-"))
        return;
    if (kind == 5) {
        if (listing_name_is_sound(slice_of(text)) && !after_prefix(text, ".kitbox-"))
            renameat(dir, name, top, text);
        return;
    }
    remove_tree_at(dir, name);
    if (kind <= 1) {
        AUTO_CLOSE int file = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kind ? 0755 : 0644);
        for (; *text; text++)
            write_all(file, (char[]){ *text, '\n' }, 2);
    } else if (kind == 2) {
        mkdirat(dir, name, *text ? 0700 : 0755);
    } else if (kind == 3) {
        (void)!symlinkat(*text ? text : SCRATCH_OUTSIDE, dir, name);
    }
}

/* What is done to the base comes first, and is done to all three. */
static void make_changes(struct slice input, const int folders[SIDES], bool of_base)
{
    struct slice line;
    for (int count = 0; count < MAX_CHANGES && slice_take_field(&input, '\n', &line); count++) {
        unsigned side = take_choice(&line, SIDES), kind = take_choice(&line, 6);
        AUTO_FREE char *path = take_text(&line, '>'), *text = take_text(&line, '\n');
        if ((side == BASE) != of_base || strlen(path) > MAX_PATH_BYTES || strlen(text) > MAX_PATH_BYTES)
            continue;
        for (unsigned each = 0; each < SIDES; each++)
            if (of_base || each == side)
                change(folders[each], kind, path, text);
    }
}

/* It goes through the cache and the store, so that those are read back too. */
static const struct node *read_folder(int store, int folder)
{
    struct scan scan = { .folder = folder, .own_state = &no_paths };
    struct node *top = cache_load(store, "cache", store, "");
    bool has_changed;
    struct hash name;
    const struct node *loaded = NULL;
    CHECK(scan_folder(&scan, top, &has_changed) == 0);
    CHECK(capture_contents(&scan, top, store, (struct capture_limits){ 1 << 20, 1 << 20, 1 << 20 }) == 0);
    CHECK(tree_seal(store, top, &name) == 0 && cache_save(store, "cache", top, &name, "") == 0);
    CHECK(tree_load(store, &name, NULL, &loaded) == 0 && node_same(loaded, top));
    return top;
}

static bool are_equal(const struct node *a, const struct node *b)
{
    struct hash first, second;
    return tree_seal(-1, a, &first) == 0 && tree_seal(-1, b, &second) == 0 && hash_equal(&first, &second);
}

static void write_and_check(int store, int folder, const struct node *have, const struct node *want)
{
    AUTO_ERROR struct error err = { 0 };
    CHECK(tree_write(&(struct writing){ folder, store, have, want, -1 }, &err) == 0);
    CHECK(are_equal(read_folder(store, folder), want));
}

static bool has_git_folder(const struct node *node)
{
    NODE_EACH(child, node)
    if (name_is_dot_git(child->name) || has_git_folder(child))
        return true;
    return false;
}

/* Returns how many there are. */
static size_t list_changes(const struct node *before, const struct node *after)
{
    AUTO_CHANGES struct changes changes = { 0 };
    changes_find(&(struct comparison){ before, after, &no_paths, &(struct held_rules){ .trees = { before, after } } },
                 &changes);
    AUTO_JSON json_t *described = changes_describe(&changes, SIZE_MAX, false);
    CHECK(json_array_size(json_object_get(described, "changes")) == changes_count(&changes));
    for (size_t i = 0; i < changes_count(&changes); i++) {
        AUTO_BUF struct buf patch = { 0 };
        struct patch_style style = { .is_for_terminal = true, .prefix = "" };
        struct patch_counts counts;
        CHECK(patch_format(changes_at(&changes, i), slice_of("a"), slice_of("b"), &style, &patch, &counts) == 0);
        CHECK(!holds_text(buf_slice(&patch), "\033"));
    }
    return changes_count(&changes);
}

static void merge_and_check(int store, int host_folder, const struct node *const trees[SIDES])
{
    AUTO_JSON json_t *conflicts = json_array(), *texts = json_object();
    struct merge merge = { trees[BASE],
                           trees[HOST],
                           trees[SANDBOX],
                           &no_paths,
                           NULL,
                           store,
                           patch_merge_text,
                           .conflicts = conflicts,
                           .skipped = conflicts,
                           .merged_texts = texts };
    CHECK(tree_merge(&merge) == 0);
    bool is_plain = !has_git_folder(trees[BASE]) && !has_git_folder(trees[SANDBOX]);
    if (is_plain && are_equal(trees[BASE], trees[HOST]))
        CHECK(json_array_size(conflicts) == 0 && are_equal(merge.result, trees[SANDBOX]));
    if (are_equal(trees[BASE], trees[SANDBOX]))
        CHECK(json_array_size(conflicts) == 0 && are_equal(merge.result, trees[HOST]));
    if (json_array_size(conflicts) > 0)
        return;
    /* Nothing is left to apply. */
    CHECK(!is_plain || list_changes(merge.new_base, trees[SANDBOX]) == 0);
    write_and_check(store, host_folder, trees[HOST], merge.result);
}

static void fuzz_changes(struct slice input)
{
    AUTO_SCRATCH int scratch = scratch_begin();
    AUTO_CLOSE int store = make_dirs_in_root(scratch, "store", 0700), base = make_dirs_in_root(scratch, "base", 0700);
    AUTO_CLOSE int host = make_dirs_in_root(scratch, "host", 0700), view = make_dirs_in_root(scratch, "view", 0700);
    const int folders[SIDES] = { base, host, view };
    make_changes(input, folders, true);
    make_changes(input, folders, false);
    const struct node *const trees[SIDES] = { read_folder(store, base), read_folder(store, host),
                                              read_folder(store, view) };
    size_t count = list_changes(trees[BASE], trees[SANDBOX]);
    if (!has_git_folder(trees[BASE]) && !has_git_folder(trees[SANDBOX]))
        CHECK((count == 0) == are_equal(trees[BASE], trees[SANDBOX]));
    merge_and_check(store, host, trees);
    write_and_check(store, view, trees[SANDBOX], trees[BASE]);
}

static void fuzz_listing(struct slice input)
{
    struct node folder = { 0 };
    if (!listing_parse(input, &folder))
        return;
    NODE_EACH(child, &folder)
    CHECK(!strchr(child->name, '/') && !streq(child->name, "..") && node_child(&folder, child->name) == child);
    free(folder.children);
}

static void fuzz_ignore(struct slice input)
{
    AUTO_FREE char *path = take_text(&input, '\n');
    const struct ignore_rules *rules = ignore_parse(ignore_usual(), "", input);
    ignore_matches(rules, path);
    /* The last rule decides, unless there are so many that it is not read. */
    CHECK(input.len > 4000 || !ignore_matches(ignore_parse(rules, "", slice_of("!*")), "a/b"));
}

static void fuzz_texts(struct slice input)
{
    AUTO_FREE char *base = take_text(&input, '\0'), *host = take_text(&input, '\0'), *sandbox = take_text(&input, '\0');
    AUTO_BUF struct buf merged = { 0 }, patch = { 0 };
    int r = patch_merge_text(slice_of(base), slice_of(host), slice_of(sandbox), &merged);
    CHECK(r >= 0 && (!streq(base, host) || (r == 1 && streq(buf_str(&merged), sandbox))));
    struct node file = { .kind = NODE_FILE };
    struct patch_style style = { .is_for_terminal = true, .prefix = "" };
    struct patch_counts counts;
    CHECK(patch_format(&(struct change){ "file", .after = &file }, slice_of(base), slice_of(sandbox), &style, &patch,
                       &counts) == 0);
    CHECK(!holds_text(buf_slice(&patch), "\033") && streq(base, sandbox) == (counts.added + counts.removed == 0));
}

void fuzz(struct slice input)
{
    static bool is_prepared;
    if (!is_prepared)
        git_libgit2_init();
    is_prepared = true;
    umask(0);
    static void (*const forms[FORMS])(struct slice input) = { fuzz_changes, fuzz_listing, fuzz_ignore, fuzz_texts };
    forms[take_choice(&input, FORMS)](input);
    tree_free_all();
}
