/*
 * The sandbox's pointers say which of its own git folders a work tree belongs to, but never where the host's is. That is the
 * one behind the host's own .git in the same work tree.
 */
#include "sandbox/apply/news.h"

#include "base/alloc.h"
#include "base/digest.h"
#include "base/fs.h"
#include "base/text.h"

enum {
    MAX_REPOSITORIES = 1000,
};

static void news_free(struct news *news)
{
    LIST_EACH(tree, &news->trees) {
        free(tree->path);
        free(tree->dot_git);
        free(tree->host_head);
        free(tree->host_folder);
    }
    free(news->trees.items);
    free(news->label);
    free(news->host_git_dir);
    json_decref(news->refs);
    json_decref(news->commits);
    json_decref(news->host_refs);
    json_decref(news->checked_out);
}

void news_list_free(news_list *list)
{
    LIST_EACH(news, list)
        news_free(news);
    free(list->items);
}

/* The git folder that has the objects and branches of `git_dir`. Null if that lies outside the private workspaces. */
static const char *common_of(const json_t *state, const char *git_dir)
{
    const json_t *dir = git_state_dir(state, git_dir);
    const char *common = json_get_str(dir, "common");
    if (!common)
        return dir ? git_dir : NULL;
    const json_t *other = git_state_dir(state, common);
    return other && !json_object_get(other, "common") ? common : NULL;
}

/* {common git folder: {dirs: [git folder], trees: [work tree]}} */
static json_t *group_by_repository(const json_t *state)
{
    json_t *groups = json_object();
    JSON_EACH_KEY(git_dir, dir, json_object_get(state, "dirs"))
        if (streq(common_of(state, git_dir) ?: git_dir, git_dir))
            json_object_set_new_nocheck(groups, git_dir, json_pack("{s:[], s:[]}", "dirs", "trees"));
    JSON_EACH_KEY(git_dir, dir, json_object_get(state, "dirs")) {
        json_t *group = json_object_get(groups, common_of(state, git_dir) ?: git_dir);
        json_array_append_new(json_object_get(group, "dirs"), json_string_nocheck(git_dir));
    }
    JSON_EACH_KEY(tree, git_dir, json_object_get(state, "trees")) {
        json_t *group = json_object_get(groups, common_of(state, json_string_value(git_dir)) ?: "");
        if (group)
            json_array_append_new(json_object_get(group, "trees"), json_string_nocheck(tree));
    }
    return groups;
}

static bool has_changed(const struct git_states *states, const json_t *group)
{
    JSON_EACH(name, json_object_get(group, "dirs")) {
        const char *git_dir = json_string_value(name);
        if (!json_equal(git_state_dir(states->now, git_dir), git_state_dir(states->base, git_dir)))
            return true;
    }
    return false;
}

static bool host_has(const char *path)
{
    AUTO_CLOSE int file = open_without_links(path, O_PATH);
    return file >= 0;
}

/* A .git that an apply began to make, and could not finish, counts as none. */
static int find_host_folder(const struct git_states *states, const char *dot_git, char **ret, struct error *err)
{
    if (!host_has(dot_git))
        return 0;
    AUTO_ERROR struct error cause = { 0 };
    struct git_place place = { .git_dir = dot_git };
    int r = git_run_for_line(place, ARGV("rev-parse", "--absolute-git-dir"), slice_of(""), ret, &cause);
    AUTO_FREE char *objects = path_join(dot_git, "objects");
    if (r == -EIO && !git_state_dir(states->start, dot_git) && !host_has(objects))
        return 0;
    return r < 0 ? error_set(err, r, "%s", cause.message) : 0;
}

static int read_host_head(struct news_tree *tree, struct error *err)
{
    AUTO_BUF struct buf name = { 0 };
    int r = git_run(news_tree_host(tree), ARGV("symbolic-ref", "-q", "HEAD"),
                    (struct git_call){ .output = &name, .status_is_answer = true }, err);
    if (r == 1)
        return git_run_for_line(news_tree_host(tree), ARGV("rev-parse", "--verify", "HEAD"), slice_of(""),
                                &tree->host_head, err);
    if (r == 0)
        tree->host_head = slice_dup(slice_trim(buf_slice(&name)));
    return r;
}

static struct news_tree *add_tree(struct news *news, const struct git_states *states, const char *path)
{
    const char *git_dir = json_get_str(json_object_get(states->now, "trees"), path);
    LIST_ADD(&news->trees, {
                               .path = xstrdup(path),
                               .dot_git = path_join(path, ".git"),
                               .its_git_dir = git_dir,
                               .head = json_get_str(git_state_dir(states->now, git_dir), "head"),
                               .base_head = json_get_str(git_state_dir(states->base, git_dir), "head"),
                               .start_head = json_get_str(git_state_dir(states->start, git_dir), "head"),
                           });
    return &news->trees.items[news->trees.len - 1];
}

static int add_hosts_trees(struct news *news, const struct git_states *states, const json_t *paths, struct error *err)
{
    JSON_EACH(name, paths) {
        AUTO_FREE char *dot_git = path_join(json_string_value(name), ".git"), *folder = NULL;
        int r = find_host_folder(states, dot_git, &folder, err);
        if (r < 0)
            return r;
        if (!folder)
            continue;
        struct news_tree *tree = add_tree(news, states, json_string_value(name));
        tree->host_folder = take_ptr(&folder);
        r = read_host_head(tree, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static const char *main_tree(const struct news *news, const struct git_states *states, const json_t *paths)
{
    JSON_EACH(name, paths)
        if (streq(json_get_str(json_object_get(states->now, "trees"), json_string_value(name)), news->git_dir))
            return json_string_value(name);
    return NULL;
}

/* In the outermost .git, or in the view if that is a git folder itself. The sandbox chose the path, so it is only hashed. */
static char *spare_place(const struct sandbox *sandbox, const struct private_view *view, const char *git_dir)
{
    const char *dot_git = strstr(git_dir + strlen(view->folder) - 1, "/.git/");
    size_t len = view->is_repository || !dot_git ? strlen(view->folder) : (size_t)(dot_git - git_dir) + strlen("/.git");
    AUTO_FREE char *digest = digest_of(slice_of(git_dir));
    return xasprintf("%.*s/modules/sandbox-%s/%.16s", (int)len, git_dir, sandbox->name, digest_hex(digest));
}

/* For a repository of which the host has no work tree. */
static int choose_host(const struct sandbox *sandbox, const struct private_views *views,
                       const struct git_states *states, const char *tree, struct news *news, struct error *err)
{
    AUTO_FREE char *head = path_join(news->git_dir, "HEAD"), *folder = NULL;
    if (news->start && host_has(head)) {
        news->host_git_dir = xstrdup(news->git_dir);
        news->host_has_it = true;
        return 0;
    }
    if (tree) {
        news->host_git_dir = xstrdup(add_tree(news, states, tree)->dot_git);
        return 0;
    }
    news->host_git_dir = spare_place(sandbox, git_view_of(views, news->git_dir), news->git_dir);
    news->host_is_bare = true;
    int r = find_host_folder(states, news->host_git_dir, &folder, err);
    news->host_has_it = folder;
    return r;
}

static int read_host_refs(struct news *news, struct error *err)
{
    AUTO_BUF struct buf listing = { 0 };
    int r = git_run(news_host(news),
                    ARGV("for-each-ref", "--format=%(objectname) %(refname) %(if)%(worktreepath)%(then)*%(end)"),
                    (struct git_call){ .output = &listing }, err);
    if (r < 0)
        return r;
    for (struct slice rest = buf_slice(&listing), line, id, field; slice_take_field(&rest, '\n', &line);) {
        if (!slice_take_field(&line, ' ', &id) || !slice_take_field(&line, ' ', &field))
            continue;
        AUTO_FREE char *name = slice_dup(field);
        json_object_set_new_nocheck(news->host_refs, name, json_stringn(id.data, id.len));
        if (line.len > 0 && !news->host_is_bare)
            json_object_set_new_nocheck(news->checked_out, name, json_true());
    }
    return 0;
}

/* A repository that the host lacks gets everything, even if the host once had it. */
static void collect_dir(struct news *news, const json_t *now, const json_t *base)
{
    if (json_object_size(news->host_refs) == 0)
        base = NULL;
    JSON_EACH_KEY(name, id, json_object_get(now, "refs"))
        if (!streq(json_string_value(id), news_ref_in(base, name)) &&
            !json_equal(id, json_object_get(news->host_refs, name)))
            json_object_set_nocheck(news->refs, name, id);
    JSON_EACH_KEY(id, kind, json_object_get(now, "commits"))
        if (!json_object_get(json_object_get(base, "commits"), id))
            json_object_set(news->commits, id, kind);
    news->problem = news->problem ?: json_get_str(now, "opaque");
}

static int describe(const struct sandbox *sandbox, const struct private_views *views, const struct git_states *states,
                    const json_t *group, struct news *news, struct error *err)
{
    const json_t *trees = json_object_get(group, "trees");
    int r = add_hosts_trees(news, states, trees, err);
    if (r < 0)
        return r;
    news->host_has_it = news->trees.len > 0;
    if (news->host_has_it)
        news->host_git_dir = xstrdup(news->trees.items[0].dot_git);
    else
        r = choose_host(sandbox, views, states, main_tree(news, states, trees), news, err);
    if (r >= 0 && news->host_has_it)
        r = read_host_refs(news, err);
    if (r < 0)
        return r;
    JSON_EACH(name, json_object_get(group, "dirs")) {
        const char *git_dir = json_string_value(name);
        collect_dir(news, git_state_dir(states->now, git_dir), git_state_dir(states->base, git_dir));
    }
    return 0;
}

/* `left_out` has printable paths. */
static bool is_left_out(const char *git_dir, const struct strv *left_out)
{
    AUTO_FREE char *printable = text_printable(git_dir);
    STRV_EACH(folder, left_out)
        if (path_is_within(printable, folder) && !strstr(folder, "/.git"))
            return true;
    return false;
}

int news_find(const struct sandbox *sandbox, const struct private_views *views, const struct git_states *states,
              const struct strv *left_out, news_list *ret, struct error *err)
{
    AUTO_JSON json_t *groups = group_by_repository(states->now);
    JSON_EACH_KEY(key, group, groups) {
        const json_t *start = git_state_dir(states->start, key);
        if (!has_changed(states, group) || (!start && is_left_out(key, left_out)))
            continue;
        if (ret->len == MAX_REPOSITORIES)
            return error_set(err, -E2BIG, "it has changed more repositories than the limit of %d", MAX_REPOSITORIES);
        const char *tree = json_string_value(json_array_get(json_object_get(group, "trees"), 0));
        LIST_ADD(ret,
                 {
                     .git_dir = json_object_iter_key(json_object_iter_at(json_object_get(states->now, "dirs"), key)),
                     .label = text_printable(tree ?: key),
                     .now = git_state_dir(states->now, key),
                     .base = git_state_dir(states->base, key),
                     .start = start,
                     .refs = json_object(),
                     .commits = json_object(),
                     .host_refs = json_object(),
                     .checked_out = json_object(),
                 });
        struct news *news = &ret->items[ret->len - 1];
        int r = describe(sandbox, views, states, group, news, err);
        if (r < 0)
            return error_wrap(err, r, "cannot read the host's repository for %s", news->label);
    }
    return 0;
}
