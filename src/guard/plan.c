#include "guard/plan.h"

/* A plan is a row of strings, each with a letter for its list before it and a NUL after it. */

#define LIST(name) offsetof(struct guard_plan, name)
static const size_t lists[] = {
    LIST(globs),       LIST(glob_folders), LIST(hidden),       LIST(read_only),      LIST(pinned),
    LIST(git_folders), LIST(work_trees),   LIST(kept),         LIST(pointers),       LIST(submodules),
    LIST(unguarded),   LIST(anchors),      LIST(served_trees), LIST(object_folders), LIST(users_settings),
};

static struct strv *list_of(const struct guard_plan *plan, size_t number)
{
    return (struct strv *)((const char *)plan + lists[number]);
}

void guard_plan_free(struct guard_plan *plan)
{
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        strv_free(list_of(plan, i));
}

void guard_plan_encode(const struct guard_plan *plan, struct buf *out)
{
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        STRV_EACH(text, list_of(plan, i)) {
            buf_add_char(out, (char)('a' + i));
            buf_add(out, text, strlen(text) + 1);
        }
}

bool guard_plan_decode(struct slice bytes, struct guard_plan *ret)
{
    for (struct slice item, letter; slice_take_field(&bytes, '\0', &item);) {
        if (!slice_take(&item, 1, &letter) || (size_t)(letter.data[0] - 'a') >= ARRAY_LEN(lists))
            return false;
        strv_add_owned(list_of(ret, (size_t)(letter.data[0] - 'a')), slice_dup(item));
    }
    return ret->git_folders.len == ret->work_trees.len;
}
