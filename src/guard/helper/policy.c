#include "guard/helper/policy.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/buf.h"
#include "base/fs.h"
#include "base/json.h"
#include "guard/globs.h"

enum {
    RULE_HIDDEN = 1 << 0,
    RULE_READ_ONLY = 1 << 1,
    RULE_PINNED = 1 << 2,
    RULE_GIT_FOLDER = 1 << 3,
    RULE_KEPT = 1 << 4,
    RULE_POINTER = 1 << 5,
    RULE_SUBMODULE = 1 << 6,
    RULE_MADE = 1 << 7,
    RULE_SERVED = 1 << 8,
};

static struct {
    json_t *rules;      /* {path: RULE_ flags} */
    json_t *work_trees; /* by git folder */
    struct globs globs;
    struct strv link_targets; /* hidden, although no glob matches them */
    struct strv users_settings;
    bool guards_git, hides;
} policy;

static char *key_of(const char *path)
{
    char *key = xstrdup(path);
    for (char *c = key; policy.globs.ignores_case && *c; c++)
        *c = (char)tolower((unsigned char)*c);
    return key;
}

static json_int_t rules_at(const char *path)
{
    AUTO_FREE char *key = key_of(path);
    return json_get_int(policy.rules, key);
}

static void set_rules(const char *path, json_int_t rules)
{
    AUTO_FREE char *key = key_of(path);
    if (rules)
        json_object_set_new_nocheck(policy.rules, key, json_integer(rules));
    else
        json_object_del(policy.rules, key);
}

/* A rule holds by its path, so no folder on that path may move. */
static void add_rule(const char *path, json_int_t rule)
{
    set_rules(path, rules_at(path) | rule);
    AUTO_FREE char *parent = xstrdup(path);
    for (char *slash; (slash = strrchr(parent, '/')) && slash != parent;) {
        *slash = '\0';
        set_rules(parent, rules_at(parent) | RULE_PINNED);
    }
}

/* A share that lies in a hidden or read-only folder is not bound by that. */
static void add_covers(const struct strv *paths, const char *source, json_int_t rule)
{
    STRV_EACH(covered, paths)
        if (!path_is_within(source, covered))
            add_rule(covered, rule);
}

static bool matches_glob(const char *path)
{
    bool matches;
    free(globs_state_at(&policy.globs, path, &matches));
    return matches;
}

static void load_lists(const struct guard_plan *plan)
{
    strv_free(&policy.link_targets);
    strv_free(&policy.users_settings);
    STRV_EACH(path, &plan->hidden)
        if (policy.hides && !matches_glob(path) && !strchr(path, '\n'))
            strv_add(&policy.link_targets, path);
    STRV_EACH(name, &plan->users_settings)
        strv_add(&policy.users_settings, name);
}

void policy_load(const struct guard_plan *plan, const char *source, bool ignores_case)
{
    json_decref(policy.rules);
    json_decref(policy.work_trees);
    globs_free(&policy.globs);
    policy.rules = json_object();
    policy.work_trees = json_object();
    policy.globs.ignores_case = ignores_case;
    policy.guards_git = !strv_contains(&plan->unguarded, source);
    policy.hides = plan->globs.len > 0;

    STRV_EACH(folder, &plan->glob_folders)
        STRV_EACH(glob, &plan->globs)
            globs_add(&policy.globs, folder, glob, 0);
    load_lists(plan);
    add_covers(&plan->hidden, source, RULE_HIDDEN);
    add_covers(&plan->read_only, source, RULE_READ_ONLY);
    add_covers(&plan->pinned, source, RULE_PINNED);
    for (size_t i = 0; i < plan->git_folders.len; i++) {
        const char *folder = plan->git_folders.items[i], *tree = plan->work_trees.items[i];
        if (policy.guards_git)
            add_rule(folder, RULE_GIT_FOLDER | RULE_PINNED);
        else
            set_rules(folder, rules_at(folder) | RULE_GIT_FOLDER);
        if (!streq(tree, GUARD_NO_WORK_TREE))
            json_object_set_new_nocheck(policy.work_trees, folder, json_string_nocheck(tree));
    }
    STRV_EACH(path, &plan->served_trees)
        set_rules(path, rules_at(path) | RULE_SERVED);
    if (!policy.guards_git)
        return;
    STRV_EACH(path, &plan->kept)
        add_rule(path, RULE_KEPT);
    STRV_EACH(path, &plan->pointers)
        add_rule(path, RULE_POINTER);
    STRV_EACH(path, &plan->submodules)
        add_rule(path, RULE_SUBMODULE);
}

/* The record of a linked worktree is judged as a part of its repository, where its commondir makes sense. */
static bool is_worktree_record(const char *in_git, const char *end)
{
    const char *name = in_git ? after_prefix(in_git, "worktrees/") : NULL;
    return name && strchrnul(name, '/') == end;
}

/* Gathers the rules of `path` and the folders above it. */
static json_int_t walk(const char *path, struct verdict *verdict)
{
    AUTO_FREE char *key = key_of(path);
    json_int_t all = rules_at("/"), own = 0;
    for (const char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        key[end - path] = '\0';
        own = json_get_int(policy.rules, key);
        key[end - path] = *end;
        all |= own;
        if ((own & RULE_GIT_FOLDER) && !is_worktree_record(verdict->in_git, end))
            verdict->in_git = *end ? end + 1 : end;
    }
    verdict->pinned = own & RULE_PINNED;
    verdict->pointer = own & RULE_POINTER;
    return all;
}

static enum zone zone_in_git(struct git_name name)
{
    enum zone filtered = name.is_lock ? ZONE_LOCK : ZONE_FILTERED;
    if (!policy.guards_git)
        return name.kind == GIT_INDEX && policy.hides ? filtered : ZONE_PLAIN;
    if (name.kind == GIT_DATA)
        return ZONE_DATA;
    return name.kind == GIT_UNKNOWN || name.kind == GIT_PROGRAM ? ZONE_KEPT : filtered;
}

/*
 * In a submodule such as tools/hooks, the git folder has the name of a part of another, and lies in the store. Commits
 * there would go with the sandbox, so it can have no objects.
 */
static bool would_strand_objects(const char *in_git)
{
    const char *module = strstr(in_git, "modules/");
    AUTO_FREE char *framed = xasprintf("%s/", module ?: "");
    const char *objects = NULL;
    for (const char *at = framed; (at = strstr(at, "/objects/")); at++)
        objects = at;
    return objects && !after_prefix(objects, "/objects/info/");
}

/* A repository that is made later has no guard, but must not get hidden files either. */
static void judge_in_new_repository(const char *path, struct verdict *verdict)
{
    const char *name = NULL;
    for (const char *at = path; (at = strstr(at, "/.git/")); at++)
        name = at + strlen("/.git/");
    if (!streq(name, "index") && !streq(name, "index.lock") && !streq(name, "info/exclude"))
        return;
    verdict->in_git = name;
    verdict->guards_git = false;
    verdict->kind = git_classify(name, false).kind;
    verdict->zone = streq(name, "index.lock") ? ZONE_LOCK : ZONE_FILTERED;
}

static void judge_for_hiding(const char *path, struct verdict *verdict)
{
    if (!verdict->in_git && verdict->zone == ZONE_PLAIN)
        judge_in_new_repository(path, verdict);
    verdict->is_excludes = streq(verdict->in_git, "info/exclude") && verdict->zone != ZONE_KEPT;
    if (verdict->is_excludes)
        verdict->zone = ZONE_FILTERED;
}

struct verdict policy_judge(const char *path, bool is_folder)
{
    struct verdict verdict = { .guards_git = policy.guards_git };
    json_int_t rules = walk(path, &verdict);
    verdict.hidden = (rules & RULE_HIDDEN) || matches_glob(path);
    verdict.served = rules & RULE_SERVED;
    verdict.read_only = verdict.hidden || (rules & RULE_READ_ONLY);
    if (verdict.in_git) {
        struct git_name name = { GIT_DATA };
        if (*verdict.in_git)
            name = git_classify(verdict.in_git, is_folder);
        verdict.kind = name.kind;
        verdict.zone = zone_in_git(name);
        if (verdict.zone == ZONE_KEPT && would_strand_objects(verdict.in_git))
            verdict.read_only = true;
    }
    if ((rules & RULE_POINTER) && !verdict.in_git)
        verdict.zone = verdict.pointer && !is_folder ? ZONE_FILTERED : ZONE_KEPT;
    /* A repository within a folder of hooks is not a hook itself. */
    else if ((rules & RULE_KEPT) && (!verdict.in_git || (verdict.zone == ZONE_DATA && !verdict.pinned)))
        verdict.zone = ZONE_KEPT;
    if (policy.hides && !is_folder)
        judge_for_hiding(path, &verdict);
    return verdict;
}

bool policy_is_vital(const char *path, const struct verdict *verdict)
{
    if (!policy.guards_git || verdict->zone == ZONE_LOCK)
        return false;
    if (verdict->pointer)
        return !policy_was_made(path);
    if (!verdict->in_git)
        return false;
    const char *name = strrchr(path, '/') + 1;
    AUTO_FREE char *folder = xstrndup(path, (size_t)(name - 1 - path));
    if (verdict->kind == GIT_CONFIG && streq(name, "config"))
        return !policy_was_made(folder);
    static const char *const needed[] = { "HEAD", "commondir", "config.worktree", "objects", "refs" };
    TABLE_EACH(vital, needed)
        if (strcasecmp(name, *vital) == 0)
            return rules_at(folder) & RULE_GIT_FOLDER;
    return false;
}

int policy_check_move(const char *from, const char *to)
{
    bool ignored;
    AUTO_FREE bool *before = globs_state_at(&policy.globs, from, &ignored);
    AUTO_FREE bool *after = globs_state_at(&policy.globs, to, &ignored);
    for (size_t i = 0; i < policy.globs.steps.len; i++)
        if (before[i] && !after[i])
            return -EBUSY;
    /* `mv` then copies each file, which is judged by its new name. */
    return memcmp(before, after, policy.globs.steps.len) == 0 ? 0 : -EXDEV;
}

bool policy_leads_to_hidden(const char *path)
{
    bool ignored;
    AUTO_FREE bool *state = globs_state_at(&policy.globs, path, &ignored);
    for (size_t i = 1; i < policy.globs.steps.len; i++) {
        const struct glob_step *passed = &policy.globs.steps.items[i - 1];
        bool stays_active = streq(policy.globs.steps.items[i].pattern, "**");
        if (state[i] && !stays_active && !passed->is_last && !strpbrk(passed->pattern, "*?["))
            return true;
    }
    return false;
}

bool policy_hides_anything(void)
{
    return policy.hides;
}

bool policy_is_hidden(const char *path)
{
    return matches_glob(path) || (walk(path, &(struct verdict){ 0 }) & RULE_HIDDEN);
}

static void add_escaped(struct buf *pattern, const char *text)
{
    for (const char *c = text; *c; c++) {
        if (strchr("*?[\\ ", *c))
            buf_add_char(pattern, '\\');
        buf_add_char(pattern, *c);
    }
}

/* What is left of a glob from this step on. */
static char *pattern_from(const struct glob_step *step)
{
    AUTO_BUF struct buf pattern = { 0 };
    do {
        buf_add_char(&pattern, '/');
        if (step->is_literal)
            add_escaped(&pattern, step->pattern);
        else
            buf_add_str(&pattern, step->pattern);
    } while (!step++->is_last);
    return xstrdup(buf_str(&pattern));
}

static void list_hidden_in(const char *work_tree, struct strv *patterns)
{
    bool ignored;
    AUTO_FREE bool *state = globs_state_at(&policy.globs, work_tree, &ignored);
    LIST_EACH(step, &policy.globs.steps)
        if (state[step_index])
            strv_add_owned(patterns, pattern_from(step));
    STRV_EACH(path, &policy.link_targets) {
        if (!path_is_within(path, work_tree) || streq(path, work_tree))
            continue;
        AUTO_BUF struct buf pattern = { 0 };
        add_escaped(&pattern, path + (streq(work_tree, "/") ? 0 : strlen(work_tree)));
        strv_add(patterns, buf_str(&pattern));
    }
}

void policy_list_hidden(const char *git_folder, struct strv *patterns)
{
    AUTO_FREE char *own = policy_work_tree(git_folder), *records = path_join(git_folder, "worktrees");
    if (own)
        list_hidden_in(own, patterns);
    JSON_EACH_KEY(record, work_tree, policy.work_trees)
        if (path_is_within(record, records))
            list_hidden_in(json_string_value(work_tree), patterns);
    strv_sort_unique(patterns);
}

char *policy_work_tree(const char *git_folder)
{
    const char *known = json_get_str(policy.work_trees, git_folder), *name = strrchr(git_folder, '/');
    if (known)
        return xstrdup(known);
    bool is_new = !policy_is_git_folder(git_folder) && streq(name, "/.git");
    return is_new ? xstrndup(git_folder, (size_t)MAX(name - git_folder, 1)) : NULL;
}

bool policy_is_users_setting(const char *name)
{
    return strv_contains(&policy.users_settings, name);
}

bool policy_is_git_folder(const char *path)
{
    return rules_at(path) & RULE_GIT_FOLDER;
}

bool policy_guards_submodule(const char *folder)
{
    return rules_at(folder) & RULE_SUBMODULE;
}

void policy_note_made(const char *folder, bool exists)
{
    json_int_t rules = rules_at(folder);
    if (!(rules & RULE_GIT_FOLDER))
        set_rules(folder, exists ? rules | RULE_MADE : rules & ~RULE_MADE);
}

bool policy_was_made(const char *folder)
{
    return rules_at(folder) & RULE_MADE;
}
