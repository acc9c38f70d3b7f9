/*
 * What becomes of a branch that the sandbox has moved. The user's branch never loses a commit of the user's: where the two
 * cannot be joined, the sandbox's arrives beside it.
 */
#include "base/alloc.h"
#include "sandbox/apply/combine.h"
#include "sandbox/apply/plan.h"
#include "sandbox/clone/refs.h"

struct branch {
    const char *name;
    const char *theirs, *ours; /* the sandbox's commit, and the host's */
    const char *base, *start;  /* the sandbox's at the last apply, and at first; either may be null */
    bool is_current;           /* in one of the work trees that get the sandbox's files */
};

/* The work tree that is on the branch, or null. */
static const char *tree_on(const struct news *news, const char *name)
{
    LIST_EACH(tree, &news->trees)
        if (streq(tree->host_head, name))
            return tree->path;
    return NULL;
}

static int set_aside(struct git_plan *plan, const struct branch *branch, const char *why, struct error *err)
{
    AUTO_FREE char *reason = xasprintf("%s%s", why, branch->is_current ? "; its changes arrive uncommitted" : "");
    return plan_aside(plan, branch->name, branch->theirs, reason, err);
}

/* The commits that an earlier apply has held back are on the host already, but not on the branch. */
static int count_commits(const struct git_plan *plan, const struct branch *branch, struct error *err)
{
    int count = stage_count_new(&plan->stage, branch->theirs, err);
    if (count < 0 || (count > 0 && !branch->ours))
        return count;
    AUTO_FREE char *fork_point = NULL;
    int r = branch->ours ? 0 : plan_find_fork_point(plan, branch->theirs, &fork_point, err);
    return r < 0 ? r : stage_count_after(&plan->stage, branch->ours ?: fork_point, branch->theirs, err);
}

/* `how` ends the line that tells of it. */
static int advance(struct git_plan *plan, const struct branch *branch, const char *id, const char *how,
                   struct error *err)
{
    int count = count_commits(plan, branch, err);
    if (count < 0)
        return count;
    plan_update(plan, branch->name, id);
    plan_say(plan, "%s %s %d commit%s, up to %.12s%s", plan_short_name(branch->name),
             branch->ours ? "gets" : "is a new branch with", count, count == 1 ? "" : "s", branch->theirs, how);
    return 0;
}

/* The commits before the first that changes one of `held` still arrive, if that is a fast-forward. */
static int hold_back(struct git_plan *plan, const struct branch *branch, const char *work_tree, const struct strv *held,
                     struct error *err)
{
    AUTO_FREE char *last = NULL;
    int r = branch->ours && streq(branch->ours, branch->base)
                ? plan_find_last_unheld(plan, work_tree, branch->ours, branch->theirs, held, &last, err)
                : 0;
    if (r < 0)
        return r;
    struct branch part = *branch;
    part.theirs = last;
    r = last ? advance(plan, &part, last, "", err) : 0;
    if (r < 0)
        return r;
    json_object_set_new_nocheck(plan->waiting, branch->name, json_string(last ?: branch->base) ?: json_null());
    return set_aside(plan, branch, last ? "its later commits change held files" : "its commits change held files", err);
}

static int move(struct git_plan *plan, const struct branch *branch, const char *id, const char *how, struct error *err)
{
    if (plan->news->trees.len == 0)
        return advance(plan, branch, id, how, err);
    const char *work_tree = plan->stage.work_tree ?: plan->news->trees.items[0].path;
    AUTO_FREE char *fork_point = NULL;
    int r = branch->ours ? 0 : plan_find_fork_point(plan, id, &fork_point, err);
    if (r < 0)
        return r;
    AUTO_STRV struct strv held = { 0 };
    r = plan_find_held(plan, work_tree, branch->ours ?: fork_point, id, &held, err);
    if (r < 0)
        return r;
    return plan_holds_back(plan, &held) ? hold_back(plan, branch, work_tree, &held, err)
                                        : advance(plan, branch, id, how, err);
}

/* The sandbox has amended or dropped commits. The host follows only if they were all the sandbox's own. */
static int follow_rewrite(struct git_plan *plan, const struct branch *branch, struct error *err)
{
    int keeps_start = branch->start ? stage_is_ancestor(&plan->stage, branch->start, branch->theirs, err) : 1;
    if (keeps_start < 0)
        return keeps_start;
    if (!keeps_start || !streq(branch->ours, branch->base))
        return set_aside(plan, branch, "the sandbox has rewritten its history", err);
    AUTO_FREE char *prefix = clone_ref_prefix("refs/earlier/sandbox-", plan->sandbox);
    AUTO_FREE char *backup = xasprintf("%s%s", prefix, branch->ours);
    if (!plan_ref(plan, backup))
        plan_update(plan, backup, branch->ours);
    AUTO_FREE char *how =
        xasprintf(", in place of the sandbox's earlier ones, which are kept as %s", plan_short_name(backup));
    return move(plan, branch, branch->theirs, how, err);
}

static int conclude(struct git_plan *plan, const struct branch *branch, const struct combination *combination,
                    const char *how, struct error *err)
{
    STRV_EACH(path, &combination->conflicts)
        strv_add_owned(&plan->conflicts, xasprintf("%s: both sides have committed changes to it on %s", path,
                                                   plan_short_name(branch->name)));
    if (combination->conflicts.len > 0 || streq(combination->result, branch->ours))
        return 0;
    if (!combination->result)
        return set_aside(plan, branch, "you have rewritten the commits that it builds on", err);
    return move(plan, branch, combination->result, how, err);
}

static int merge(struct git_plan *plan, const struct branch *branch, struct error *err)
{
    if (!branch->is_current)
        return set_aside(plan, branch, "you have committed on it too", err);
    CLEANUP(combination_free) struct combination combination = { .ours = branch->ours, .theirs = branch->theirs };
    AUTO_FREE char *message = xasprintf("Merge the work of sandbox '%s'", plan->sandbox->name);
    int r = combine_by_merge(&plan->stage, plan->news, message, &combination, err);
    return r < 0 ? r : conclude(plan, branch, &combination, ", merged with yours", err);
}

/* The host's branch lacks the base. A merge would bring back the commits that the user has amended or dropped. */
static int replay(struct git_plan *plan, const struct branch *branch, struct error *err)
{
    AUTO_FREE char *aside = plan_aside_name(plan->sandbox, branch->name);
    if (!streq(branch->base, branch->start) && streq(plan_ref(plan, aside), branch->base))
        return set_aside(plan, branch, "its earlier commits did too", err);
    CLEANUP(combination_free) struct combination combination = { .ours = branch->ours, .theirs = branch->theirs };
    int r = branch->is_current ? combine_by_replay(&plan->stage, branch->base, &combination, err) : 0;
    return r < 0 ? r : conclude(plan, branch, &combination, ", repeated on top of yours", err);
}

/* Both sides have the branch, and it did not exist before, or the copy of the host's .git was left out. */
static int join_without_base(struct git_plan *plan, const struct branch *branch, bool can_advance, struct error *err)
{
    if (can_advance && (branch->is_current || !plan->news->base))
        return move(plan, branch, branch->theirs, "", err);
    return set_aside(plan, branch, "you have a branch of that name", err);
}

static int join(struct git_plan *plan, const struct branch *branch, struct error *err)
{
    const struct stage *stage = &plan->stage;
    int can_advance = stage_is_ancestor(stage, branch->ours, branch->theirs, err);
    if (can_advance < 0)
        return can_advance;
    if (!branch->base)
        return join_without_base(plan, branch, can_advance, err);
    if (can_advance && streq(branch->ours, branch->base))
        return move(plan, branch, branch->theirs, "", err);

    int they_keep_base = stage_is_ancestor(stage, branch->base, branch->theirs, err);
    if (they_keep_base < 0)
        return they_keep_base;
    if (!they_keep_base)
        return can_advance ? move(plan, branch, branch->theirs, "", err) : follow_rewrite(plan, branch, err);
    int we_keep_base = stage_is_ancestor(stage, branch->base, branch->ours, err);
    if (we_keep_base < 0)
        return we_keep_base;
    if (!we_keep_base)
        return replay(plan, branch, err);
    return can_advance ? move(plan, branch, branch->theirs, "", err) : merge(plan, branch, err);
}

/* Both sides may have pruned a commit that they have rewritten. */
static int forget_if_missing(const struct stage *stage, const char **id, struct error *err)
{
    int r = *id ? git_run(stage_place(stage), ARGV("cat-file", "-e", *id),
                          (struct git_call){ .status_is_answer = true }, err)
                : 0;
    if (r == 1)
        *id = NULL;
    return MIN(r, 0);
}

int plan_branch(struct git_plan *plan, const char *name, const char *id, struct error *err)
{
    const struct news *news = plan->news;
    plan->stage.work_tree = tree_on(news, name);
    struct branch branch = {
        .name = name,
        .theirs = id,
        .ours = json_get_str(news->host_refs, name),
        .base = news_ref_in(news->base, name),
        .start = news_ref_in(news->start, name),
        .is_current = plan->stage.work_tree,
    };
    if (!branch.ours && !plan_name_is_free(plan, name))
        return set_aside(plan, &branch, "you have a ref of that name", err);
    if (!branch.ours)
        return move(plan, &branch, id, "", err);

    int r = forget_if_missing(&plan->stage, &branch.base, err);
    if (r < 0)
        return r;
    int host_has_all = streq(branch.ours, branch.base) ? 0 : stage_is_ancestor(&plan->stage, id, branch.ours, err);
    if (host_has_all != 0)
        return MIN(host_has_all, 0);
    if (!branch.is_current && json_object_get(news->checked_out, name))
        return set_aside(plan, &branch, "another work tree of yours is on it", err);
    return join(plan, &branch, err);
}
