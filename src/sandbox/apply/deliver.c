#include "sandbox/apply/deliver.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "sandbox/apply/lfs.h"
#include "sandbox/apply/owned.h"

/* No branch has this name, so a new repository's HEAD stays unborn until it is set. */
#define UNBORN_BRANCH_OPTION "--initial-branch=kitbox-apply-unfinished"

static int find_common(const struct news *news, char **ret, struct error *err)
{
    return git_run_for_line(news_host(news), ARGV("rev-parse", "--path-format=absolute", "--git-common-dir"),
                            slice_of(""), ret, err);
}

static int mark_shallow(const struct news *news, const char *common, struct error *err)
{
    AUTO_BUF struct buf ids = { 0 };
    JSON_EACH_KEY(id, value, json_object_get(news->now, "shallow"))
        buf_printf(&ids, "%s\n", id);
    AUTO_FREE char *path = path_join(common, "shallow");
    if (ids.len == 0 || json_object_size(news->host_refs) > 0 || access(path, F_OK) == 0)
        return 0;
    int r = replace_file_at(AT_FDCWD, path, buf_slice(&ids), 0644, true);
    AUTO_CLOSE int folder = open_dir_at(AT_FDCWD, common), file = open_without_links(path, O_RDONLY);
    if (r >= 0)
        r = owned_like_folder(folder, file);
    return r < 0 ? error_code(err, r, "cannot write %s", path) : 0;
}

static int add_objects(const struct git_plan *plan, struct error *err)
{
    AUTO_FREE char *common = NULL;
    int r = find_common(plan->news, &common, err);
    if (r < 0)
        return r;
    r = mark_shallow(plan->news, common, err);
    if (r < 0)
        return r;
    r = stage_deliver(&plan->stage, plan->news, err);
    if (r < 0)
        return r;
    return lfs_deliver(plan->views, plan->news, common, err);
}

int deliver_objects(const struct git_plan *plan, struct error *err)
{
    return plan->news->host_has_it && git_plan_writes(plan) ? add_objects(plan, err) : 0;
}

/* The sandbox's links have just been applied, so none may be followed. */
static int make_repository(const struct git_plan *plan, struct error *err)
{
    const struct news *news = plan->news;
    AUTO_CLOSE int folder = owned_make_folders(news->host_git_dir);
    if (folder < 0)
        return error_code(err, folder, "cannot make %s", news->host_git_dir);
    const char *format = plan->stage.is_sha256 ? "--object-format=sha256" : "--object-format=sha1";
    const char *bare = news->host_is_bare ? "--bare" : "--no-bare";
    struct git_place place = news->host_is_bare ? news_host(news) : news_tree_host(&news->trees.items[0]);
    int r = git_run(place, ARGV("init", "--quiet", bare, format, UNBORN_BRANCH_OPTION), (struct git_call){ 0 }, err);
    return r < 0 ? r : add_objects(plan, err);
}

/*
 * When git writes an index it reads some of the files, through the filters that .gitattributes names. The refresh spares
 * the user's scripts from finding each new entry changed. A file that needs a filter waits for the next `git status`.
 */
static int update_index(const struct news_tree *tree, const struct buf *entries, struct error *err)
{
    if (entries->len == 0)
        return 0;
    AUTO_STRV struct strv options = { 0 };
    int r = git_list_filters_off(news_tree_host(tree), &options, err);
    if (r < 0)
        return r;
    r = git_run(news_tree_host(tree), ARGV("update-index", "-z", "--index-info"),
                (struct git_call){ .input = buf_slice(entries), .options = &options }, err);
    if (r < 0)
        return r;
    AUTO_ERROR struct error ignored = { 0 };
    git_run(news_tree_host(tree), ARGV("update-index", "-q", "--ignore-submodules", "--refresh"),
            (struct git_call){ .options = &options }, &ignored);
    return 0;
}

/* One transaction, which fails if the user has moved any of them since the plan was made. */
static int update_refs(const struct git_plan *plan, const char *reason, struct error *err)
{
    AUTO_BUF struct buf commands = { 0 };
    JSON_EACH_KEY(name, id, plan->updates) {
        const char *old = json_get_str(plan->news->host_refs, name);
        buf_printf(&commands, "%s %s %s%s%s\n", old ? "update" : "create", name, json_string_value(id), old ? " " : "",
                   old ?: "");
    }
    if (commands.len == 0)
        return 0;
    return git_run(news_host(plan->news), ARGV("update-ref", "-m", reason, "--no-deref", "--stdin"),
                   (struct git_call){ .input = buf_slice(&commands) }, err);
}

static int set_head(struct git_place place, const char *head, const char *reason, struct error *err)
{
    if (!head)
        return 0;
    if (after_prefix(head, "refs/"))
        return git_run(place, ARGV("symbolic-ref", "-m", reason, "HEAD", head), (struct git_call){ 0 }, err);
    return git_run(place, ARGV("update-ref", "-m", reason, "--no-deref", "HEAD", head), (struct git_call){ 0 }, err);
}

static int set_heads(const struct git_plan *plan, const char *reason, struct error *err)
{
    LIST_EACH(tree, &plan->news->trees) {
        int r = set_head(news_tree_host(tree), plan->trees[tree_index].head, reason, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int deliver_refs(const struct git_plan *plan, struct error *err)
{
    const struct news *news = plan->news;
    int r = news->host_has_it ? 0 : make_repository(plan, err);
    if (r < 0)
        return r;
    LIST_EACH(tree, &news->trees) {
        r = update_index(tree, &plan->trees[tree_index].entries, err);
        if (r < 0)
            return r;
    }
    AUTO_FREE char *reason = xasprintf("kitbox %s %s", plan->only_fetches ? "fetch" : "apply", plan->sandbox->name);
    /* Once the refs are there, `rm` lets the sandbox go, so by then a new repository must have its HEAD. */
    bool is_empty = json_object_size(news->host_refs) == 0;
    r = is_empty ? set_heads(plan, reason, err) : 0;
    if (r < 0)
        return r;
    r = update_refs(plan, reason, err);
    if (r < 0 || is_empty)
        return r;
    return set_heads(plan, reason, err);
}
