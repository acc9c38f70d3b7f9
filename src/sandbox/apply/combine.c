#include "sandbox/apply/combine.h"

#include <time.h>

#include "base/alloc.h"
#include "sandbox/apply/merge.h"

void combination_free(struct combination *combination)
{
    free(combination->result);
    strv_free(&combination->conflicts);
}

static int write_commit(const struct stage *stage, struct slice text, char **ret, struct error *err)
{
    return git_run_for_line(stage_place(stage), ARGV("hash-object", "-w", "-t", "commit", "--stdin"), text, ret, err);
}

static char *identity(const struct news *news, const char *variable)
{
    AUTO_ERROR struct error ignored = { 0 };
    char *line = NULL;
    git_run_for_line(news_host(news), ARGV("var", variable), slice_of(""), &line, &ignored);
    return line ?: xasprintf("kitbox <kitbox@localhost> %jd +0000", (intmax_t)time(NULL));
}

int combine_by_merge(const struct stage *stage, const struct news *news, const char *message,
                     struct combination *combination, struct error *err)
{
    const char *ours = combination->ours, *theirs = combination->theirs;
    AUTO_FREE char *base = NULL, *tree = NULL, *our_tree = xasprintf("%s^{tree}", ours);
    int r = git_run_for_line(stage_place(stage), ARGV("merge-base", ours, theirs), slice_of(""), &base, err);
    if (r < 0)
        return r;
    r = merge_commits(stage, base, ours, theirs, &tree, &combination->conflicts, err);
    if (r < 0 || combination->conflicts.len > 0)
        return r;
    r = tree ? 0 : git_run_for_line(stage_place(stage), ARGV("rev-parse", our_tree), slice_of(""), &tree, err);
    if (r < 0)
        return r;
    AUTO_FREE char *author = identity(news, "GIT_AUTHOR_IDENT"), *committer = identity(news, "GIT_COMMITTER_IDENT");
    AUTO_FREE char *text = xasprintf("tree %s\nparent %s\nparent %s\nauthor %s\ncommitter %s\n\n%s\n", tree, ours,
                                     theirs, author, committer, message);
    return write_commit(stage, slice_of(text), &combination->result, err);
}

/* Other headers are dropped. A signature, for one, would no longer hold. */
static void add_people_and_message(struct slice commit, struct buf *out)
{
    for (struct slice line; slice_take_field(&commit, '\n', &line) && line.len > 0;) {
        struct slice rest = line;
        if (slice_take_prefix(&rest, "author ") || slice_take_prefix(&rest, "committer ") ||
            slice_take_prefix(&rest, "encoding "))
            buf_printf(out, "%.*s\n", SLICE_ARGS(line));
    }
    buf_printf(out, "\n%.*s", SLICE_ARGS(commit));
}

/* Moves `tip` on. Like a rebase, it drops a commit whose changes are there already. */
static int replay_one(const struct stage *stage, const char *id, const char *parent, char **tip, struct strv *conflicts,
                      struct error *err)
{
    AUTO_FREE char *tree = NULL;
    int r = merge_commits(stage, parent, *tip, id, &tree, conflicts, err);
    if (r < 0 || !tree)
        return r;
    AUTO_BUF struct buf original = { 0 }, text = { 0 };
    r = git_run(stage_place(stage), ARGV("cat-file", "commit", id), (struct git_call){ .output = &original }, err);
    if (r < 0)
        return r;
    buf_printf(&text, "tree %s\nparent %s\n", tree, *tip);
    add_people_and_message(buf_slice(&original), &text);
    free(take_ptr(tip));
    return write_commit(stage, buf_slice(&text), tip, err);
}

static int replay_all(const struct stage *stage, const char *base, struct combination *combination, struct error *err)
{
    AUTO_BUF struct buf listing = { 0 };
    int r = git_run(stage_place(stage),
                    ARGV("rev-list", "--topo-order", "--reverse", "--parents", combination->theirs, "--not", base),
                    (struct git_call){ .output = &listing }, err);
    if (r < 0)
        return r;
    AUTO_FREE char *tip = xstrdup(combination->ours);
    AUTO_STRV struct strv conflicts = { 0 };
    for (struct slice rest = buf_slice(&listing), parents, field; slice_take_field(&rest, '\n', &parents);) {
        if (!slice_take_field(&parents, ' ', &field) || parents.len != field.len)
            return 0;
        AUTO_FREE char *id = slice_dup(field), *parent = slice_dup(parents);
        r = replay_one(stage, id, parent, &tip, &conflicts, err);
        if (r < 0 || conflicts.len > 0)
            return r;
    }
    combination->result = take_ptr(&tip);
    return 0;
}

/* The changes are first merged as a whole. That shows whether they conflict, or were replayed before a kill. */
int combine_by_replay(const struct stage *stage, const char *base, struct combination *combination, struct error *err)
{
    AUTO_FREE char *tree = NULL;
    int r = merge_commits(stage, base, combination->ours, combination->theirs, &tree, &combination->conflicts, err);
    if (r < 0 || combination->conflicts.len > 0)
        return r;
    if (tree)
        return replay_all(stage, base, combination, err);
    combination->result = xstrdup(combination->ours);
    return 0;
}
