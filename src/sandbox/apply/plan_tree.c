/* The HEAD and the index of one of the host's work trees. Its files are merged apart from these. */
#include "base/alloc.h"
#include "base/fs.h"
#include "sandbox/apply/merge.h"
#include "sandbox/apply/plan.h"

enum {
    INDEX_LIMIT = 1 << 30,
    ID_BYTES = 32, /* at most */
};

static bool is_branch(const char *head)
{
    return head && after_prefix(head, "refs/");
}

static const char *commit_before(const struct git_plan *plan, const char *head)
{
    return is_branch(head) ? json_get_str(plan->news->host_refs, head) : head;
}

static const char *commit_after(const struct git_plan *plan, const char *head)
{
    return is_branch(head) ? plan_ref(plan, head) : head;
}

/* Whether the user's HEAD is where the sandbox found it, or has only been given the sandbox's commits since. */
static bool host_has_stayed(const struct git_plan *plan, const struct news_tree *tree)
{
    const char *head = tree->host_head, *commit = commit_before(plan, head);
    if (!commit)
        return !head || !tree->base_head || streq(head, tree->base_head);
    if (!streq(head, tree->base_head))
        return false;
    return !is_branch(head) || streq(commit, news_ref_in(plan->news->base, head)) ||
           streq(commit, news_ref_in(plan->news->now, head));
}

/* The work tree gets the files of the sandbox's HEAD, so it goes there too, unless the user has moved on. */
static bool can_follow(const struct git_plan *plan, const struct news_tree *tree)
{
    if (!tree->head || streq(tree->head, tree->host_head) || !host_has_stayed(plan, tree))
        return false;
    if (!is_branch(tree->head))
        return true;
    const char *theirs = news_ref_in(plan->news->now, tree->head), *ours = plan_ref(plan, tree->head);
    if (!theirs || (!ours && json_object_get(plan->waiting, tree->head)))
        return !ours && !commit_before(plan, tree->host_head);
    return streq(theirs, ours) && !json_object_get(plan->news->checked_out, tree->head);
}

static char *describe_head(const char *head)
{
    return is_branch(head) ? xstrdup(plan_short_name(head)) : xasprintf("the detached commit %.12s", head);
}

static int choose_head(struct git_plan *plan, const struct news_tree *tree, struct tree_plan *ret, struct error *err)
{
    ret->head_waits = tree->head && json_object_get(plan->waiting, tree->head);
    if (!can_follow(plan, tree))
        return 0;
    const char *from = commit_before(plan, tree->host_head), *to = commit_after(plan, tree->head);
    AUTO_STRV struct strv held = { 0 };
    int r = to ? plan_find_held(plan, tree->path, from, to, &held, err) : 0;
    if (r < 0)
        return r;
    ret->head_waits = plan_holds_back(plan, &held);
    ret->head = ret->head_waits ? NULL : tree->head;
    return 0;
}

/* Whether the user has switched away from the branch that the sandbox is still on, and that has all its new commits. */
static bool has_left_branch(const struct git_plan *plan, const struct news_tree *tree)
{
    if (!is_branch(tree->head) || !tree->host_head || streq(tree->head, tree->host_head) ||
        !streq(tree->head, tree->base_head) || streq(tree->host_head, tree->start_head))
        return false;
    const char *theirs = news_ref_in(plan->news->now, tree->head);
    return streq(theirs, plan_ref(plan, tree->head)) && !streq(theirs, news_ref_in(plan->news->base, tree->head));
}

static void tell_of_head(struct git_plan *plan, const struct news_tree *tree, const struct tree_plan *ret)
{
    if (!tree->head || !tree->host_head || streq(tree->head, tree->host_head))
        return;
    AUTO_FREE char *theirs = describe_head(tree->head), *ours = describe_head(tree->host_head);
    if (ret->head)
        plan_say(plan, "HEAD goes from %s to %s, as in the sandbox", ours, theirs);
    else if (ret->was_left)
        plan_say(plan, "you stay on %s, and get the files of these commits when you switch to %s or merge it", ours,
                 theirs);
    else if (!streq(tree->head, tree->base_head) || json_object_get(plan->news->refs, tree->head))
        plan_say(plan, "you stay on %s, so the changes of %s arrive uncommitted", ours, theirs);
}

/* Returns whether a git command is under way or unfinished there. That is a conflict. */
static bool check_busy(struct git_plan *plan, const struct news_tree *tree)
{
    static const char *const signs[] = { "MERGE_HEAD",   "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge",
                                         "rebase-apply", "index.lock",       "HEAD.lock" };
    TABLE_EACH(sign, signs) {
        AUTO_FREE char *path = tree->host_folder ? path_join(tree->host_folder, *sign) : NULL;
        if (path && access(path, F_OK) == 0) {
            strv_add_owned(&plan->conflicts, xasprintf("%s: a git command of yours has not finished", path));
            return true;
        }
    }
    return false;
}

/* An index holds its ids as bytes, whatever its version. */
static bool index_mentions(const struct buf *index, const char *entry)
{
    uint8_t bytes[ID_BYTES];
    size_t len = 0;
    for (const char *hex = strchr(entry, ' ') + 1; hex[0] && hex[1] && len < sizeof bytes; hex += 2)
        bytes[len++] = (uint8_t)strtoul((const char[]){ hex[0], hex[1], '\0' }, NULL, 16);
    return memmem(buf_str(index), index->len, bytes, len);
}

/*
 * What the user had staged when the copy was made was the sandbox's to go on with, so there its commits win. They also win
 * over a staged deletion, which holds no content. A conflict with anything else stands.
 */
static void settle_conflicts(struct git_plan *plan, const struct news_tree *tree, const json_t *staged,
                             const json_t *theirs, const struct strv *conflicts, json_t *entries)
{
    AUTO_FREE char *path = path_join(tree->its_git_dir, "index");
    AUTO_CLOSE int file = git_open_at_start(plan->sandbox, plan->views, path, O_RDONLY);
    AUTO_BUF struct buf index = { 0 };
    if (file >= 0)
        read_all(file, INDEX_LIMIT, &index);
    STRV_EACH(name, conflicts) {
        const json_t *change = json_object_get(staged, name);
        const char *entry = json_get_str(change, "new");
        if (change && (!entry || index_mentions(&index, entry)))
            json_object_set_nocheck(entries, name,
                                    json_object_get(json_object_get(theirs, name), "new") ?: json_null());
        else
            strv_add_owned(
                &plan->conflicts,
                xasprintf("%s: you have staged a change to it, and the sandbox has committed another", name));
    }
}

static int list_staged(struct git_plan *plan, const struct news_tree *tree, const char *from, json_t *staged,
                       struct error *err)
{
    AUTO_BUF struct buf raw = { 0 };
    int r = git_run(news_tree_host(tree),
                    ARGV("diff-index", "--cached", "-z", "--no-renames", "--ita-invisible-in-index",
                         "--ignore-submodules=none", from, "--"),
                    (struct git_call){ .output = &raw }, err);
    if (r >= 0 && !merge_parse_changes(buf_slice(&raw), staged))
        strv_add_owned(&plan->conflicts, xasprintf("%s: your index has unmerged files", tree->path));
    return r;
}

/* The index gets what lies between the two commits, merged with what the user has staged. */
static int plan_index(struct git_plan *plan, const struct news_tree *tree, const char *from, const char *to,
                      struct buf *out, struct error *err)
{
    AUTO_JSON json_t *staged = json_object(), *theirs = json_object(), *entries = json_object();
    int r = tree->host_folder ? list_staged(plan, tree, from, staged, err) : 0;
    if (r < 0)
        return r;
    r = merge_list_changes(&plan->stage, from, to, theirs, err);
    if (r < 0)
        return r;
    AUTO_STRV struct strv conflicts = { 0 };
    r = merge_changes(&plan->stage, staged, theirs, entries, &conflicts, &plan->objects, err);
    if (r < 0)
        return r;
    if (conflicts.len > 0)
        settle_conflicts(plan, tree, staged, theirs, &conflicts, entries);
    merge_format_entries(&plan->stage, entries, out);
    return 0;
}

int plan_tree(struct git_plan *plan, const struct news_tree *tree, struct tree_plan *ret, struct error *err)
{
    plan->stage.work_tree = tree->path;
    int r = choose_head(plan, tree, ret, err);
    if (r < 0)
        return r;
    ret->was_left = !ret->head && has_left_branch(plan, tree);
    tell_of_head(plan, tree, ret);
    bool changes = ret->head || json_object_size(plan->news->refs) > 0;
    if (changes && check_busy(plan, tree))
        return 0;
    const char *from = commit_before(plan, tree->host_head), *to = commit_after(plan, ret->head ?: tree->host_head);
    if (!to || streq(from, to))
        return 0;
    buf_printf(&plan->objects, "%s^{commit}\n", to);
    return plan_index(plan, tree, from ?: stage_empty_tree(&plan->stage), to, &ret->entries, err);
}
