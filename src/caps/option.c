#include "caps/option.h"

#include "compose/plan.h"

bool option_is_asked_for(const json_t *plan, const char *type)
{
    JSON_EACH(skipped, json_object_get(plan, "skipped"))
        if (streq(json_get_str(skipped, "type"), type))
            return true;
    return plan_capability(plan, type);
}

int option_refuse_unasked(const char *spelling, const char *type, struct error *err)
{
    return error_refuse(err, "--%s has no effect, because no Kit asks for %s; add one that does with --kit, or drop it",
                        spelling, after_prefix(type, SANDBOX_TYPE("")));
}

bool option_same_text(const char *a, const char *b)
{
    return (!a && !b) || streq(a, b);
}

bool option_same_path(const char *a, const char *b)
{
    AUTO_FREE char *real_a = realpath(a, NULL), *real_b = realpath(b, NULL);
    return streq(real_a ?: a, real_b ?: b);
}

bool option_list_includes(const struct strv *list, const struct strv *items)
{
    STRV_EACH(item, items)
        if (!strv_contains(list, item))
            return false;
    return true;
}

bool option_same_items(const struct strv *a, const struct strv *b)
{
    return option_list_includes(a, b) && option_list_includes(b, a);
}
