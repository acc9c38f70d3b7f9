#include "sandbox/request/kits.h"

#include "base/alloc.h"
#include "base/text.h"
#include "compose/plan.h"
#include "sandbox/request/sources.h"

int kits_add(const struct option_use *use, struct settings *settings, UNUSED struct error *err)
{
    STRV_EACH(mixin, &use->values)
        strv_add_owned(&settings->kits, sources_absolute(mixin));
    strv_sort_unique(&settings->kits);
    return 0;
}

static bool is_named_by_any(const json_t *kit, const struct strv *references)
{
    STRV_EACH(reference, references)
        if (sources_name_kit(reference, kit))
            return true;
    return false;
}

static bool names_any(const char *reference, const json_t *kits)
{
    JSON_EACH(kit, kits)
        if (sources_name_kit(reference, kit))
            return true;
    return false;
}

bool kits_agree(UNUSED const struct option_use *use, const struct settings *given, const struct sandbox *existing)
{
    if (option_same_items(&given->kits, &existing->settings.kits))
        return true;
    const json_t *kits = json_object_get(existing->plan, "kits");
    JSON_EACH(kit, kits)
        if (kit != plan_workload(existing->plan) && !is_named_by_any(kit, &given->kits))
            return false;
    STRV_EACH(reference, &given->kits)
        if (!names_any(reference, kits))
            return false;
    return true;
}

/* They go after those that a recreate has kept, because the last value of an arg wins. */
int kits_add_args(const struct option_use *use, struct settings *settings, UNUSED struct error *err)
{
    STRV_EACH(word, &use->values)
        strv_add(&settings->kit_args, word);
    return 0;
}

enum arg_match kits_match_arg(struct slice target, const json_t *kit, const char *name)
{
    static const char *const keys[] = { "name", "ref", "origin" };
    TABLE_EACH(key, keys) {
        AUTO_FREE char *qualified = xasprintf("%s.%s", json_get_text(kit, *key), name);
        if (slice_is(target, qualified))
            return MATCH_KIT_AND_NAME;
    }
    return slice_is(target, name) ? MATCH_NAME : MATCH_NONE;
}

/* The one of `words` that gives the arg its value, or null. Each that speaks of it is added to `used`. */
static const char *find_winner(const struct strv *words, const json_t *kit, const char *name, struct strv *used)
{
    const char *winner = NULL;
    enum arg_match best = MATCH_NAME;
    STRV_EACH(word, words) {
        enum arg_match match = kits_match_arg((struct slice){ word, strcspn(word, "=") }, kit, name);
        if (match != MATCH_NONE)
            strv_add(used, word);
        if (match >= best) {
            winner = word;
            best = match;
        }
    }
    return winner;
}

/* Compares the values that the Kits would end up with, so that a default may be spelled out. */
bool kits_args_agree(UNUSED const struct option_use *use, const struct settings *given, const struct sandbox *existing)
{
    AUTO_STRV struct strv used = { 0 };
    JSON_EACH(kit, json_object_get(existing->plan, "kits")) {
        JSON_EACH_KEY(name, value, json_object_get(kit, "args")) {
            const char *winner = find_winner(&given->kit_args, kit, name, &used);
            const char *equals = winner ? strchr(winner, '=') : NULL;
            if (winner && !(equals && streq(equals + 1, json_string_value(value))))
                return false;
        }
    }
    STRV_EACH(word, &existing->settings.kit_args)
        strv_add(&used, word);
    return option_list_includes(&used, &given->kit_args);
}

int kits_choose_template(const struct option_use *use, struct settings *settings, struct error *err)
{
    if (!use->value)
        return 0;
    text_replace(&settings->template, sources_absolute(use->value));
    if (!text_is_utf8(slice_of(settings->template)))
        return error_set(err, -EINVAL, "the path of %s is not UTF-8; rename it", settings->template);
    return 0;
}

bool kits_template_agrees(UNUSED const struct option_use *use, const struct settings *given,
                          const struct sandbox *existing)
{
    if (!existing->settings.template)
        return false;
    AUTO_FREE char *asked = sources_canonical(given->template),
                   *stored = sources_canonical(existing->settings.template);
    return streq(asked, stored);
}
