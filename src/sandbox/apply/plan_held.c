/*
 * A held file must not come in through git either: once a commit with it is on the user's branch, any `git stash` or
 * `git switch` writes it. So such commits wait beside the branch.
 */
#include <libgen.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/process.h"
#include "sandbox/apply/blob.h"
#include "sandbox/apply/merge.h"
#include "sandbox/apply/plan.h"
#include "workspace/checkpoint_call.h"

enum {
    MAX_WORDS = 200, /* that are given to git. With fewer, more commits wait */
};

static bool host_has_file(const char *path, const char *entry)
{
    AUTO_FREE char *copy = xstrdup(path);
    AUTO_CLOSE int folder = open_without_links(dirname(copy), O_PATH | O_DIRECTORY);
    char hex[SHA256_DIGEST_STRING_LENGTH];
    return blob_equals_file(entry, folder, strrchr(path, '/') + 1, hex);
}

/* `ret` gets {held: [bool]}, in the order of `changes`. */
static int judge(const struct git_plan *plan, const char *work_tree, const json_t *changes, json_t **ret,
                 struct error *err)
{
    const struct private_view *view = git_view_of(plan->views, work_tree);
    const char *below = git_path_in_view(view, work_tree);
    AUTO_BUF struct buf list = { 0 };
    JSON_EACH_KEY(name, change, changes) {
        buf_printf(&list, "%s%s%s", below, *below ? "/" : "", name);
        buf_add_char(&list, '\0');
    }
    AUTO_CLOSE int file = make_input_file(buf_slice(&list));
    if (file < 0)
        return error_code(err, file, "cannot list the files of the commits");
    struct checkpoint_call call = {
        json_pack("{s:s}", "op", "held"), view->folder, NULL, plan->sandbox->id, view->fd, .text = file,
    };
    return checkpoint_call(&call, ret, err);
}

int plan_find_held(const struct git_plan *plan, const char *work_tree, const char *from, const char *to,
                   struct strv *held, struct error *err)
{
    AUTO_JSON json_t *changes = json_object(), *result = NULL;
    int r = merge_list_changes(&plan->stage, from ?: stage_empty_tree(&plan->stage), to, changes, err);
    if (r < 0 || json_object_size(changes) == 0)
        return r;
    r = judge(plan, work_tree, changes, &result, err);
    if (r < 0)
        return r;
    size_t index = 0;
    JSON_EACH_KEY(name, change, changes) {
        const json_t *answer = json_array_get(json_object_get(result, "held"), index++);
        if (json_is_false(answer))
            continue;
        AUTO_FREE char *path = path_join(work_tree, name);
        if (!host_has_file(path, json_get_str(change, "new")))
            strv_add(held, name);
    }
    return 0;
}

int plan_find_fork_point(const struct git_plan *plan, const char *id, char **ret, struct error *err)
{
    AUTO_STRV struct strv words = { 0 };
    strv_add(&words, "merge-base");
    strv_add(&words, id);
    LIST_EACH(tree, &plan->news->trees)
        if (news_host_commit(plan->news, tree) && words.len < MAX_WORDS)
            strv_add(&words, news_host_commit(plan->news, tree));
    JSON_EACH_KEY(name, other, plan->news->host_refs)
        if (after_prefix(name, "refs/heads/") && words.len < MAX_WORDS)
            strv_add(&words, json_string_value(other));
    if (words.len == 2)
        return 0;
    AUTO_BUF struct buf found = { 0 };
    int r = git_run(stage_place(&plan->stage), (const char *const *)words.items,
                    (struct git_call){ .output = &found, .status_is_answer = true }, err);
    if (r == 0)
        *ret = slice_dup(slice_trim(buf_slice(&found)));
    return MIN(r, 0);
}

/* The parent of the first commit after `from` that changes one of `held`. */
static int find_parent_of_first(const struct stage *stage, const char *from, const char *to, const struct strv *held,
                                char **ret, struct error *err)
{
    AUTO_STRV struct strv words = { 0 };
    for (const char *const *word = ARGV("rev-list", "--first-parent", "--reverse", to, "--not", from, "--"); *word;
         word++)
        strv_add(&words, *word);
    for (size_t i = 0; i < MIN(held->len, MAX_WORDS); i++)
        strv_add_owned(&words, xasprintf(":(literal)%s", held->items[i]));
    AUTO_BUF struct buf listing = { 0 }, parent = { 0 };
    int r = git_run(stage_place(stage), (const char *const *)words.items, (struct git_call){ .output = &listing }, err);
    struct slice rest = buf_slice(&listing), first;
    if (r < 0 || !slice_take_field(&rest, '\n', &first))
        return r;
    AUTO_FREE char *name = xasprintf("%.*s^", SLICE_ARGS(first));
    r = git_run(stage_place(stage), ARGV("rev-parse", "-q", "--verify", name),
                (struct git_call){ .output = &parent, .status_is_answer = true }, err);
    if (r == 0)
        *ret = slice_dup(slice_trim(buf_slice(&parent)));
    return MIN(r, 0);
}

int plan_find_last_unheld(const struct git_plan *plan, const char *work_tree, const char *from, const char *to,
                          const struct strv *held, char **ret, struct error *err)
{
    AUTO_FREE char *last = NULL;
    int r = find_parent_of_first(&plan->stage, from, to, held, &last, err);
    if (r < 0 || !last || streq(last, from))
        return r;
    r = stage_is_ancestor(&plan->stage, from, last, err);
    if (r <= 0)
        return r;
    AUTO_STRV struct strv others = { 0 };
    r = plan_find_held(plan, work_tree, from, last, &others, err);
    if (r >= 0 && others.len == 0)
        *ret = take_ptr(&last);
    return r;
}

bool plan_holds_back(struct git_plan *plan, const struct strv *held)
{
    STRV_EACH(name, held)
        strv_add(&plan->held, name);
    strv_sort_unique(&plan->held);
    return held->len > 0 && !plan->includes_held;
}
