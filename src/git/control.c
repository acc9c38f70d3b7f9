#include "git/control.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "git/config.h"
#include "git/settings.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

typedef bool filter_fn(const char *path, struct slice contents, struct buf *out);

static bool keep_if(bool harmless, struct slice contents, struct buf *out)
{
    if (harmless)
        buf_add(out, contents.data, contents.len);
    return harmless;
}

static bool is_made_of(struct slice text, const char *characters)
{
    for (size_t i = 0; i < text.len; i++)
        if (!text.data[i] || !strchr(characters, text.data[i]))
            return false;
    return true;
}

/* `words` has a space before and after each. */
static bool is_among(struct slice word, const char *words)
{
    if (word.len == 0 || word.len > strlen(words) || !is_made_of(word, LOWER_CASE "-"))
        return false;
    AUTO_FREE char *framed = xasprintf(" %.*s ", SLICE_ARGS(word));
    return strstr(words, framed) != NULL;
}

static bool filter_head(UNUSED const char *path, struct slice contents, struct buf *out)
{
    struct slice line = contents;
    if (slice_take_prefix(&line, "ref: refs/"))
        return keep_if(true, contents, out);
    if (line.len > 0 && line.data[line.len - 1] == '\n')
        line.len--;
    return keep_if((line.len == 40 || line.len == 64) && is_made_of(line, DIGITS "abcdef"), contents, out);
}

static bool remove_settings(struct slice contents, const json_t *removals, struct buf *out)
{
    if (json_object_size(removals) == 0)
        return keep_if(true, contents, out);
    return git_config_change(contents, removals, out);
}

static bool filter_config(const char *path, struct slice contents, struct buf *out)
{
    AUTO_JSON json_t *settings = git_config_parse(contents), *removals = json_object();
    JSON_EACH_KEY(name, values, settings)
        if (!git_setting_is_harmless(path, name, values))
            json_object_set_new_nocheck(removals, name, json_array());
    return settings && remove_settings(contents, removals, out);
}

/* It names the folder with the config and the hooks. */
static bool filter_commondir(const char *path, struct slice contents, struct buf *out)
{
    AUTO_FREE char *framed = xasprintf("/%s", path);
    *strrchr(framed, '/') = '\0';
    char *record = strrchr(framed, '/');
    if (!record)
        return false;
    *record = '\0';
    return keep_if(streq(strrchr(framed, '/'), "/worktrees") && slice_is(contents, "../..\n"), contents, out);
}

static bool filter_todo(UNUSED const char *path, struct slice contents, struct buf *out)
{
    static const char commands[] =
        " b break d drop e edit f fixup l label m merge noop p pick r reset revert reword s squash t u update-ref ";
    for (struct slice rest = contents, line, command; rest.len > 0;) {
        struct slice before = rest;
        slice_take_field(&rest, '\n', &line);
        line = slice_trim(line);
        if (!slice_take_field(&line, ' ', &command) || command.data[0] == '#' || is_among(command, commands))
            buf_add(out, before.data, before.len - rest.len);
    }
    return true;
}

/* For any other, git runs git-merge-NAME, which a slash makes a path in the work tree. */
static bool is_built_in_strategy(struct slice name)
{
    return is_among(name, " octopus ort ours recursive resolve subtree ");
}

static bool filter_strategy(UNUSED const char *path, struct slice contents, struct buf *out)
{
    struct slice name = contents;
    if (name.len > 0 && name.data[name.len - 1] == '\n')
        name.len--;
    return keep_if(is_built_in_strategy(name), contents, out);
}

static bool filter_sequencer_options(UNUSED const char *path, struct slice contents, struct buf *out)
{
    AUTO_JSON json_t *settings = git_config_parse(contents), *removals = json_object();
    JSON_EACH_KEY(name, values, settings) {
        bool harmless = after_prefix(name, "options.") != NULL;
        if (streq(name, "options.strategy"))
            harmless =
                json_array_size(values) == 1 && is_built_in_strategy(slice_of(git_config_last(settings, name) ?: ""));
        if (!harmless)
            json_object_set_new_nocheck(removals, name, json_array());
    }
    return settings && remove_settings(contents, removals, out);
}

/* Arguments for `git apply`, some of whose options write to a file that they name. */
static bool filter_apply_options(UNUSED const char *path, struct slice contents, struct buf *out)
{
    static const char *const options[] = { "'-C", "'-p", "'-q", "'--ignore-", "'--reject", "'--whitespace=" };
    for (struct slice rest = slice_trim(contents), word; slice_take_field(&rest, ' ', &word);) {
        bool known = false;
        TABLE_EACH(option, options)
            known = known || slice_take_prefix(&word, *option);
        if (!known || !is_made_of(word, LOWER_CASE DIGITS "-'"))
            return false;
    }
    return keep_if(true, contents, out);
}

/* Older versions of git hand these to a shell's eval. */
static bool filter_bisect_paths(UNUSED const char *path, struct slice contents, struct buf *out)
{
    static const char plain[] = LOWER_CASE "ABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS " '-./_";
    return keep_if(is_made_of(slice_trim(contents), plain), contents, out);
}

enum shape {
    A_FILE,
    A_TREE,       /* with all below it */
    A_STATE_FILE, /* any file with a plain name, which a filesystem cannot take for another */
};

/* The first row that matches decides. */
static const struct row {
    const char *pattern;
    enum shape shape;
    enum git_kind kind;
    filter_fn *filter;
} rows[] = {
    { "HEAD", A_FILE, GIT_HEAD, filter_head },
    { "index", A_FILE, GIT_INDEX },
    { "config", A_FILE, GIT_CONFIG, filter_config },
    { "config.worktree", A_FILE, GIT_CONFIG, filter_config },
    { "commondir", A_FILE, GIT_ORDERS, filter_commondir },
    { "BISECT_NAMES", A_FILE, GIT_ORDERS, filter_bisect_paths },
    { "rebase-merge/git-rebase-todo", A_FILE, GIT_ORDERS, filter_todo },
    { "rebase-merge/strategy", A_FILE, GIT_ORDERS, filter_strategy },
    { "rebase-apply/strategy", A_FILE, GIT_ORDERS, filter_strategy },
    { "rebase-apply/apply-opt", A_FILE, GIT_ORDERS, filter_apply_options },
    { "sequencer/todo", A_FILE, GIT_ORDERS, filter_todo },
    { "sequencer/opts", A_FILE, GIT_ORDERS, filter_sequencer_options },
    { "hooks/*.sample", A_FILE, GIT_UNKNOWN },
    { "hooks", A_TREE, GIT_PROGRAM },
    /* An old way to name remotes. */
    { "branches", A_TREE, GIT_PROGRAM },
    { "remotes", A_TREE, GIT_PROGRAM },

    { "objects/info/commit-graphs", A_TREE, GIT_DATA },
    { "objects/info/commit-graph", A_FILE, GIT_DATA },
    { "objects/info/packs", A_FILE, GIT_DATA },
    /* Among these are the alternates. Git runs itself in the repositories that they name. */
    { "objects/info/*", A_TREE, GIT_UNKNOWN },
    { "objects", A_TREE, GIT_DATA },
    { "refs", A_TREE, GIT_DATA },
    { "reftable", A_TREE, GIT_DATA },
    { "logs/refs", A_TREE, GIT_DATA },
    { "logs/HEAD", A_FILE, GIT_DATA },
    { "lfs/objects", A_TREE, GIT_DATA },
    { "lfs/incomplete", A_TREE, GIT_DATA },
    { "lfs/tmp", A_TREE, GIT_DATA },
    { "rebase-merge/git-rebase-todo.backup", A_FILE, GIT_DATA },
    { "rebase-merge/*", A_STATE_FILE, GIT_DATA },
    { "rebase-apply/*", A_STATE_FILE, GIT_DATA },
    { "sequencer/*", A_STATE_FILE, GIT_DATA },
    { "info/attributes", A_FILE, GIT_DATA },
    { "info/exclude", A_FILE, GIT_DATA },
    { "info/refs", A_FILE, GIT_DATA },
    { "info/sparse-checkout", A_FILE, GIT_DATA },
    { "*_HEAD", A_FILE, GIT_DATA },
    { "*_MSG", A_FILE, GIT_DATA },
    { "*_EDITMSG", A_FILE, GIT_DATA },
    { "AUTO_MERGE", A_FILE, GIT_DATA },
    { "BISECT_ANCESTORS_OK", A_FILE, GIT_DATA },
    { "BISECT_EXPECTED_REV", A_FILE, GIT_DATA },
    { "BISECT_FIRST_PARENT", A_FILE, GIT_DATA },
    { "BISECT_LOG", A_FILE, GIT_DATA },
    { "BISECT_START", A_FILE, GIT_DATA },
    { "BISECT_TERMS", A_FILE, GIT_DATA },
    { "MERGE_AUTOSTASH", A_FILE, GIT_DATA },
    { "MERGE_MODE", A_FILE, GIT_DATA },
    { "description", A_FILE, GIT_DATA },
    { "gc.pid", A_FILE, GIT_DATA },
    { "gitdir", A_FILE, GIT_DATA },
    { "locked", A_FILE, GIT_DATA },
    { "packed-refs", A_FILE, GIT_DATA },
    { "packed-refs.new", A_FILE, GIT_DATA },
    { "shallow", A_FILE, GIT_DATA },
};

static bool row_matches(const struct row *row, const char *name, bool is_folder, int flags)
{
    if (row->shape == A_FILE && is_folder)
        return false;
    if (row->pattern[0] != '*' && (row->pattern[0] | 0x20) != (name[0] | 0x20))
        return false;
    if (fnmatch(row->pattern, name, flags | FNM_PATHNAME | (row->shape == A_TREE ? FNM_LEADING_DIR : 0)) != 0)
        return false;
    return row->shape != A_STATE_FILE || is_made_of(slice_of(name), LOWER_CASE DIGITS "-_/");
}

/* A filesystem may ignore case, so a name that differs only in that from one that is not plain data is never admitted. */
static const struct row *find_row(const char *name, bool is_folder)
{
    static const struct row other_spelling = { .kind = GIT_PROGRAM };
    TABLE_EACH(row, rows) {
        if (row_matches(row, name, is_folder, 0))
            return row;
        if (row->kind != GIT_DATA && row_matches(row, name, is_folder, FNM_CASEFOLD))
            return row->kind == GIT_UNKNOWN ? row : &other_spelling;
    }
    return NULL;
}

static const char *after_part(const char *path)
{
    const char *slash = strchr(path, '/');
    return slash ? slash + 1 : NULL;
}

/*
 * A submodule's name may have slashes, so .gitmodules can name a folder among another submodule's data, such as
 * modules/a/refs/b. That folder is no repository for as long as it has neither of these.
 */
static bool could_complete_repository(const char *name)
{
    const char *below = after_part(after_prefix(name, "lfs/") ?: name);
    AUTO_FREE char *framed = xasprintf("/%s/", below ?: "");
    return strcasestr(framed, "/objects/") || strcasestr(framed, "/commondir/");
}

static bool holds_data(const char *folder)
{
    return is_among(slice_of(folder), " info lfs logs modules rebase-apply rebase-merge sequencer worktrees ");
}

static bool is_disarmed(const char *path)
{
    const char *suffix = strrchr(path, '.');
    const char *number = suffix ? after_prefix(suffix, GIT_DISARMED_SUFFIX) : NULL;
    return number && is_made_of(slice_of(number), DIGITS);
}

/* `path` is without the suffix of a lock. */
static struct git_name look_up(const char *path, bool is_folder, const struct row **ret_row)
{
    const char *record = after_prefix(path, "worktrees/");
    const char *name = record ? after_part(record) : path;
    const char *module = name ? after_prefix(name, "modules/") : NULL;
    if (module)
        name = after_part(module);

    const struct row *row = NULL;
    while (name && !(row = find_row(name, is_folder)) && module)
        name = after_part(name);
    *ret_row = row;
    if (!row)
        return (struct git_name){ is_folder && (!name || holds_data(name)) ? GIT_DATA : GIT_UNKNOWN };
    struct git_name found = { .kind = row->kind, .offset = (size_t)(name - path) };
    if (row->kind == GIT_DATA && module && could_complete_repository(name))
        found.kind = GIT_UNKNOWN;
    if (row->kind == GIT_PROGRAM && !is_folder && is_disarmed(path))
        found.kind = GIT_UNKNOWN;
    return found;
}

struct git_name git_classify(const char *path, bool is_folder)
{
    const char *suffix = strrchr(path, '.');
    bool is_lock = !is_folder && streq(suffix, ".lock");
    AUTO_FREE char *locked = is_lock ? xstrndup(path, (size_t)(suffix - path)) : NULL;
    const struct row *row;
    struct git_name name = look_up(locked ?: path, is_folder, &row);
    name.is_lock = is_lock;
    return name;
}

bool git_is_control_file(const char *path)
{
    const struct row *row;
    return look_up(path, false, &row).kind >= GIT_CONFIG;
}

bool git_harmless_form(const char *path, struct slice contents, struct buf *out)
{
    const struct row *row;
    if (look_up(path, false, &row).kind == GIT_PROGRAM)
        return false;
    return row && row->filter ? row->filter(path, contents, out) : keep_if(true, contents, out);
}
