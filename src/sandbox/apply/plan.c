#include "sandbox/apply/plan.h"

#include "base/alloc.h"
#include "sandbox/clone/refs.h"

void git_plan_free(struct git_plan *plan)
{
    for (size_t i = 0; plan->trees && i < plan->news->trees.len; i++)
        buf_free(&plan->trees[i].entries);
    free(plan->trees);
    stage_free(&plan->stage);
    json_decref(plan->updates);
    json_decref(plan->ref_folders);
    json_decref(plan->waiting);
    strv_free(&plan->held);
    buf_free(&plan->objects);
    strv_free(&plan->lines);
    strv_free(&plan->conflicts);
}

void plan_say(struct git_plan *plan, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    strv_add_owned(&plan->lines, xvasprintf(format, args));
    va_end(args);
}

const char *plan_short_name(const char *name)
{
    static const char *const prefixes[] = { "refs/heads/", "refs/tags/", "refs/remotes/", "refs/" };
    TABLE_EACH(prefix, prefixes)
        if (after_prefix(name, *prefix))
            return name + strlen(*prefix);
    return name;
}

const char *plan_ref(const struct git_plan *plan, const char *name)
{
    return json_get_str(plan->updates, name) ?: json_get_str(plan->news->host_refs, name);
}

void plan_update(struct git_plan *plan, const char *name, const char *id)
{
    json_object_set_new_nocheck(plan->updates, name, json_string(id));
    clone_add_ref_folders(name, plan->ref_folders);
}

static bool fits_among_refs(const struct git_plan *plan, const char *name)
{
    return !plan_ref(plan, name) && !json_object_get(plan->ref_folders, name) &&
           !clone_lies_below_any(name, plan->news->host_refs) && !clone_lies_below_any(name, plan->updates);
}

/* A tag "main" or a branch "origin/main" would take over what the user means by those words. */
bool plan_name_is_free(const struct git_plan *plan, const char *name)
{
    static const char *const prefixes[] = { "", "refs/", "refs/tags/", "refs/heads/", "refs/remotes/" };
    const char *typed = plan_short_name(name);
    TABLE_EACH(prefix, prefixes) {
        AUTO_FREE char *other = xasprintf("%s%s", *prefix, typed);
        if (json_object_get(plan->news->host_refs, other))
            return false;
    }
    return !streq(typed, "HEAD") && fits_among_refs(plan, name);
}

char *plan_aside_name(const struct sandbox *sandbox, const char *name)
{
    return clone_ref_destination(sandbox, &(struct clone_target){ 0 }, name);
}

/* A ref that an earlier apply left, perhaps for another sandbox of this name, moves only if it loses nothing. */
static int can_take(const struct git_plan *plan, const char *place, const char *id, struct error *err)
{
    const char *present = plan_ref(plan, place);
    if (!present || streq(present, id))
        return present || fits_among_refs(plan, place);
    return after_prefix(place, "refs/remotes/") ? stage_is_ancestor(&plan->stage, present, id, err) : 0;
}

int plan_aside(struct git_plan *plan, const char *name, const char *id, const char *why, struct error *err)
{
    AUTO_FREE char *place = plan_aside_name(plan->sandbox, name);
    int r = can_take(plan, place, id, err);
    if (r < 0)
        return r;
    if (r == 0) {
        AUTO_FREE char *prefix = clone_ref_prefix("refs/kept/sandbox-", plan->sandbox);
        text_replace(&place, xasprintf("%s%s", prefix, id));
    }
    bool is_there = streq(plan_ref(plan, place), id);
    if (!is_there)
        plan_update(plan, place, id);
    if (!is_there || why)
        plan_say(plan, "%s arrives as %s%s%s", plan_short_name(name), plan_short_name(place), why ? ", because " : "",
                 why ?: "");
    return 0;
}

static int plan_one_ref(struct git_plan *plan, const char *name, const char *id, struct error *err)
{
    if (plan->only_fetches)
        return plan_aside(plan, name, id, NULL, err);
    if (after_prefix(name, "refs/heads/"))
        return plan_branch(plan, name, id, err);
    if (!after_prefix(name, "refs/tags/"))
        return plan_aside(plan, name, id, NULL, err);
    if (!plan_name_is_free(plan, name))
        return plan_aside(plan, name, id, "you have a ref of that name", err);
    plan_update(plan, name, id);
    plan_say(plan, "%s is a new tag", plan_short_name(name));
    return 0;
}

/* `types` gets those of the objects that are new. A commit that only a reflog names may have been pruned. */
static int check_objects(const struct git_plan *plan, json_t **types, struct error *err)
{
    AUTO_BUF struct buf ids = { 0 };
    JSON_EACH_KEY(name, id, plan->news->refs)
        buf_printf(&ids, "%s\n", json_string_value(id));
    JSON_EACH_KEY(id, kind, plan->news->commits)
        buf_printf(&ids, "%s\n", id);
    int r = stage_read_types(&plan->stage, &ids, types, err);
    if (r < 0)
        return r;
    JSON_EACH_KEY(name, id, plan->news->refs) {
        const char *type = json_get_str(*types, json_string_value(id));
        if (!type || (after_prefix(name, "refs/heads/") && !streq(type, "commit")))
            return error_set(err, -EBADMSG, "the sandbox's %s names %s, which is %s", name, json_string_value(id),
                             type ? "no commit" : "missing");
    }
    return 0;
}

static void add_updates(const struct git_plan *plan, const char *before, struct buf *lines)
{
    JSON_EACH_KEY(name, id, plan->updates)
        buf_printf(lines, "%s%s\n", before, json_string_value(id));
}

/* `tips` gets those of `commits` that no ref will lead to, and no other of them. */
static int find_stray_tips(const struct git_plan *plan, const json_t *commits, json_t *tips, struct error *err)
{
    AUTO_BUF struct buf input = { 0 }, listing = { 0 };
    JSON_EACH_KEY(id, kind, commits)
        buf_printf(&input, "%s\n", id);
    add_updates(plan, "^", &input);
    JSON_EACH_KEY(name, id, plan->news->host_refs)
        if (!json_object_get(plan->updates, name))
            buf_printf(&input, "^%s\n", json_string_value(id));
    int r = git_run(stage_place(&plan->stage), ARGV("rev-list", "--parents", "--stdin"),
                    (struct git_call){ .input = buf_slice(&input), .output = &listing }, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *stray = json_object(), *parents = json_object();
    for (struct slice rest = buf_slice(&listing), line, id; slice_take_field(&rest, '\n', &line);)
        for (json_t *set = stray; slice_take_field(&line, ' ', &id); set = parents)
            json_set_slice(set, id, json_true());
    JSON_EACH_KEY(id, kind, commits)
        if (json_object_get(stray, id) && !json_object_get(parents, id))
            json_object_set(tips, id, kind);
    return 0;
}

/* Stashes, and the commits of either side that are on no branch, get a ref each. */
static int plan_strays(struct git_plan *plan, const json_t *types, struct error *err)
{
    AUTO_JSON json_t *commits = json_object(), *tips = json_object();
    JSON_EACH_KEY(id, kind, plan->news->commits)
        if (streq(json_get_str(types, id), "commit"))
            json_object_set(commits, id, kind);
    LIST_EACH(tree, &plan->news->trees)
        if (plan->trees[tree_index].head && tree->host_head && !after_prefix(tree->host_head, "refs/"))
            json_object_set_new(commits, tree->host_head, json_string("detached"));
    int r = json_object_size(commits) > 0 ? find_stray_tips(plan, commits, tips, err) : 0;
    if (r < 0)
        return r;
    AUTO_FREE char *prefix = clone_ref_prefix("refs/sandboxes/", plan->sandbox);
    JSON_EACH_KEY(id, kind, tips) {
        AUTO_FREE char *place = xasprintf("%s%s/%.12s", prefix, json_string_value(kind), id);
        if (!fits_among_refs(plan, place))
            text_replace(&place, xasprintf("%s%s-%s", prefix, json_string_value(kind), id));
        plan_update(plan, place, id);
        bool is_stash = streq(json_string_value(kind), "stash");
        plan_say(plan, "%s is kept as %s", is_stash ? "a stash" : "a commit on no branch", plan_short_name(place));
    }
    return 0;
}

static void mention_deleted(struct git_plan *plan)
{
    JSON_EACH_KEY(name, id, json_object_get(plan->news->base, "refs"))
        if (!news_ref_in(plan->news->now, name) && plan_ref(plan, name))
            plan_say(plan, "%s stays, although the sandbox has deleted it", plan_short_name(name));
}

static int plan_trees(struct git_plan *plan, struct error *err)
{
    LIST_EACH(tree, &plan->news->trees) {
        int r = plan_tree(plan, tree, &plan->trees[tree_index], err);
        if (r < 0)
            return r;
    }
    mention_deleted(plan);
    return 0;
}

static int plan_refs(struct git_plan *plan, struct error *err)
{
    AUTO_JSON json_t *types = NULL;
    int r = check_objects(plan, &types, err);
    if (r < 0)
        return r;
    JSON_EACH_KEY(name, id, plan->news->refs) {
        r = plan_one_ref(plan, name, json_string_value(id), err);
        if (r < 0)
            return r;
    }
    r = plan->only_fetches ? 0 : plan_trees(plan, err);
    if (r < 0)
        return r;
    return plan_strays(plan, types, err);
}

/* Another project may lie at the path by now, and would get this one's whole history. It has none of the first refs. */
static int check_same_project(const struct news *news, struct error *err)
{
    AUTO_BUF struct buf ids = { 0 }, found = { 0 };
    JSON_EACH_KEY(name, id, json_object_get(news->start, "refs")) {
        if (json_equal(id, json_object_get(news->host_refs, name)))
            return 0;
        buf_printf(&ids, "%s\n", json_string_value(id));
    }
    if (ids.len == 0 || json_object_size(news->host_refs) == 0)
        return 0;
    int r = git_run(news_host(news), ARGV("rev-list", "--ignore-missing", "--max-count=1", "--stdin"),
                    (struct git_call){ .input = buf_slice(&ids), .output = &found }, err);
    if (r < 0 || found.len > 0)
        return r;
    return error_refuse(err, "that folder holds another project now; put the one that was copied back there");
}

int git_plan_make(struct git_plan *plan, const char *stage, struct error *err)
{
    const struct news *news = plan->news;
    plan->updates = json_object();
    plan->ref_folders = json_object();
    plan->waiting = json_object();
    plan->trees = xcalloc(news->trees.len + 1, sizeof *plan->trees);
    if (news->problem)
        return error_set(err, -ENOTSUP, "%s", news->problem);
    int r = check_same_project(news, err);
    if (r < 0)
        return r;
    JSON_EACH_KEY(name, id, news->host_refs)
        clone_add_ref_folders(name, plan->ref_folders);
    if (!news->host_has_it)
        plan_say(plan, "a new repository%s%s, without the sandbox's settings and hooks",
                 news->host_is_bare ? " at " : "", news->host_is_bare ? news->host_git_dir : "");

    plan->stage = (struct stage){ plan->sandbox, plan->views };
    r = stage_make(&plan->stage, stage, news, err);
    if (r < 0)
        return r;
    r = plan_refs(plan, err);
    if (r < 0 || plan->conflicts.len > 0)
        return r;
    add_updates(plan, "", &plan->objects);
    return stage_pack(&plan->stage, &plan->objects, err);
}

bool git_plan_writes(const struct git_plan *plan)
{
    for (size_t i = 0; i < plan->news->trees.len; i++)
        if (plan->trees[i].head)
            return true;
    return !plan->news->host_has_it || json_object_size(plan->updates) > 0;
}
