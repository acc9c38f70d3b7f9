#include "sandbox/apply/committed.h"

#include <libgen.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "sandbox/apply/blob.h"
#include "sandbox/apply/merge.h"

enum {
    TEXT_LIMIT = 32 << 20,
};

struct settling {
    const struct private_views *views;
    struct git_place place;
    const struct news *news;
    const struct news_tree *tree;
    json_t *settled;
    const json_t *conflicts; /* may be null */
    struct strv others;      /* that the commits change, and that are not as they have them */
};

static const char *commit_of(const json_t *dir, const char *head)
{
    return head && after_prefix(head, "refs/") ? news_ref_in(dir, head) : head;
}

/* `ret` stays null if they have none, or if one of them is missing. */
static void find_merge_base(struct git_place place, const char *a, const char *b, char **ret)
{
    AUTO_ERROR struct error ignored = { 0 };
    git_run_for_line(place, ARGV("merge-base", a, b), slice_of(""), ret, &ignored);
}

static void give_base(const struct settling *settling, const char *path, const char *entry)
{
    AUTO_FREE char *printable = text_printable(path);
    if (!entry || !after_prefix(entry, "100") || !json_object_get(settling->conflicts, printable))
        return;
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_BUF struct buf value = { 0 };
    buf_add_char(&value, '+');
    int r = git_run(settling->place, ARGV("cat-file", "blob", strchr(entry, ' ') + 1),
                    (struct git_call){ .output = &value }, &ignored);
    if (r >= 0 && value.len <= TEXT_LIMIT && strlen(buf_str(&value)) == value.len)
        json_object_set_new_nocheck(settling->settled, path, json_string_nocheck(buf_str(&value)));
}

static void settle_file(struct settling *settling, const char *name, const char *entry)
{
    AUTO_FREE char *path = path_join(settling->tree->path, name), *copy = xstrdup(path);
    AUTO_CLOSE int folder = git_open_in_view(settling->views, dirname(copy), O_PATH | O_DIRECTORY);
    char hex[SHA256_DIGEST_STRING_LENGTH];
    if (blob_equals_file(entry, folder, strrchr(path, '/') + 1, hex)) {
        json_object_set_new_nocheck(settling->settled, path, json_string(hex));
        return;
    }
    give_base(settling, path, entry);
    if (!entry || !after_prefix(entry, "160000 "))
        strv_add(&settling->others, name);
}

/* Only what is newer than the last apply counts. Going back to an older commit is a change like any other. */
static int settle_up_to(struct settling *settling, const char *commit, struct error *err)
{
    const char *applied = commit_of(settling->news->base, settling->tree->base_head);
    if (!applied || !commit || streq(applied, commit))
        return 0;
    AUTO_FREE char *common = NULL;
    find_merge_base(settling->place, applied, commit, &common);
    if (!streq(common, applied))
        return 0;
    AUTO_JSON json_t *changes = json_object();
    int r = merge_list_changes_at(settling->place, applied, commit, changes, err);
    JSON_EACH_KEY(name, change, changes)
        settle_file(settling, name, json_get_str(change, "new"));
    return r;
}

static int settle_what_host_has(struct settling *settling, struct error *err)
{
    const char *ours = news_host_commit(settling->news, settling->tree);
    const char *theirs = commit_of(settling->news->now, settling->tree->head);
    if (!ours || !theirs || streq(ours, commit_of(settling->news->base, settling->tree->base_head)))
        return 0;
    AUTO_FREE char *common = NULL;
    find_merge_base(settling->place, ours, theirs, &common);
    return settle_up_to(settling, common, err);
}

/* On another branch these files would be untracked or changed, and keep git from switching back. */
static int settle_branch_left(struct git_plan *plan, struct settling *settling, struct error *err)
{
    const struct news_tree *tree = settling->tree;
    int r = settle_up_to(settling, plan_ref(plan, tree->head), err);
    const char *branch = plan_short_name(tree->head);
    STRV_EACH(name, &settling->others)
        strv_add_owned(
            &plan->conflicts,
            xasprintf("%s: the sandbox has it other than as committed on %s, which you have left; switch back", name,
                      branch));
    return r;
}

int committed_settle_for_plan(struct git_plan *plan, const json_t *conflicts, json_t *settled, struct error *err)
{
    LIST_EACH(tree, &plan->news->trees) {
        struct settling settling = { plan->views, stage_place(&plan->stage), plan->news, tree, settled, conflicts };
        int r = plan->trees[tree_index].was_left ? settle_branch_left(plan, &settling, err)
                                                 : settle_what_host_has(&settling, err);
        strv_free(&settling.others);
        if (r < 0)
            return r;
    }
    return 0;
}

void committed_settle_on_host(const struct private_views *views, const struct news *news, json_t *settled)
{
    LIST_EACH(tree, &news->trees) {
        AUTO_ERROR struct error ignored = { 0 };
        struct settling settling = { views, news_host(news), news, tree, settled };
        settle_what_host_has(&settling, &ignored);
        strv_free(&settling.others);
    }
}

int committed_list_paths(const struct git_plan *plan, struct strv *paths, struct error *err)
{
    const struct news *news = plan->news;
    LIST_EACH(tree, &news->trees) {
        const char *from = commit_of(news->base, tree->base_head), *to = commit_of(news->now, tree->head);
        AUTO_FREE char *common = NULL;
        if (from && to)
            find_merge_base(stage_place(&plan->stage), from, to, &common);
        AUTO_JSON json_t *changes = json_object();
        int r = common ? merge_list_changes(&plan->stage, from, to, changes, err) : 0;
        if (r < 0)
            return r;
        JSON_EACH_KEY(name, change, changes)
            strv_add_owned(paths, path_join(tree->path, name));
    }
    return 0;
}
