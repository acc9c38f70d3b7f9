#include "guard/globs.h"

#include <fnmatch.h>

#include "base/slice.h"

void globs_free(struct globs *globs)
{
    LIST_EACH(step, &globs->steps)
        free(step->pattern);
    free(globs->steps.items);
    *globs = (struct globs){ 0 };
}

static void add_steps(struct globs *globs, const char *path, size_t number, bool is_literal)
{
    for (struct slice rest = slice_of(path), part; slice_take_field(&rest, '/', &part);)
        if (part.len > 0 && !slice_is(part, "."))
            LIST_ADD(&globs->steps, { slice_dup(part), number, is_literal });
}

void globs_add(struct globs *globs, const char *folder, const char *glob, size_t number)
{
    add_steps(globs, folder, number, true);
    const char *slash = strchr(glob, '/');
    if (!slash || !slash[1])
        add_steps(globs, "**", number, false);
    const char *below = after_prefix(glob, folder);
    add_steps(globs, below && *below == '/' ? below : glob, number, false);
    if (globs->steps.len > 0)
        globs->steps.items[globs->steps.len - 1].is_last = true;
}

static bool step_matches(const struct globs *globs, const struct glob_step *step, const char *name)
{
    if (step->is_literal)
        return streq(step->pattern, name);
    return fnmatch(step->pattern, name, globs->ignores_case ? FNM_CASEFOLD : 0) == 0;
}

bool globs_advance(const struct globs *globs, const bool *state, const char *name, bool *next, bool *matched)
{
    bool hit = false, after_any_depth = false;
    memset(next, 0, globs->steps.len);
    LIST_EACH(step, &globs->steps) {
        bool applies = state[step_index] || after_any_depth;
        after_any_depth = applies && !step->is_last && !step->is_literal && streq(step->pattern, "**");
        if (after_any_depth) {
            /* "**" may stand for no folder, so the next step applies here too. It also stays active below. */
            next[step_index] = next[step_index] || !streq(name, ".git");
            continue;
        }
        if (!applies || !step_matches(globs, step, name))
            continue;
        if (!step->is_last)
            next[step_index + 1] = true;
        else if (matched)
            matched[step->glob] = true;
        hit = hit || step->is_last;
    }
    return hit;
}

bool *globs_state_at(const struct globs *globs, const char *path, bool *ret_matches)
{
    size_t count = globs->steps.len;
    bool *state = xcalloc(count + 1, sizeof *state);
    *ret_matches = false;
    if (count == 0)
        return state;
    for (size_t i = 0; i < count; i++)
        state[i] = i == 0 || globs->steps.items[i - 1].is_last;

    AUTO_FREE bool *next = xcalloc(count, sizeof *next);
    AUTO_FREE char *names = xstrdup(path);
    for (char *rest = names, *name; (name = strsep(&rest, "/"));) {
        if (!*name)
            continue;
        *ret_matches = globs_advance(globs, state, name, next, NULL) || *ret_matches;
        memcpy(state, next, count);
    }
    return state;
}
