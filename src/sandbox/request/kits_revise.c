/* A recreate starts from the Kits that the sandbox has, and changes only those that it names. */
#include "base/alloc.h"
#include "base/spelling.h"
#include "compose/plan.h"
#include "image/template.h"
#include "planner/source.h"
#include "sandbox/create/naming.h"
#include "sandbox/request/kits.h"
#include "sandbox/request/request.h"

static char *origin_of(const char *reference, const struct pull_options *pull, struct error *err)
{
    AUTO_MEMBERS struct members members = { 0 };
    struct member *member = members_add(&members);
    return source_load(reference, SOURCE_TO_READ, NULL, pull, member, err) < 0 ? NULL : xstrdup(member->origin);
}

/* The Kit need not be readable any more, so its reference, origin or short name is enough. */
static int drop_mixin(json_t *mixins, const char *given, struct error *err)
{
    AUTO_FREE char *reference = sources_absolute(given);
    AUTO_FREE char *origin = origin_of(reference, &(struct pull_options){ PULL_NEVER, true }, err);
    JSON_EACH_KEY(key, kit, mixins)
        if (streq(key, origin) || streq(key, reference) || streq(json_get_str(kit, "ref"), reference) ||
            streq(json_get_str(kit, "name"), given))
            return json_object_del(mixins, key);
    AUTO_STRV struct strv names = { 0 };
    JSON_EACH_KEY(key, kit, mixins)
        strv_add(&names, json_get_str(kit, "name") ?: key);
    AUTO_FREE char *hint = spelling_hint(given, &names, "; 'kitbox inspect' lists its Kits");
    return error_set(err, -ENOENT, "the sandbox has no mixin %s%s", given, hint);
}

static size_t count_from(const json_t *kits, const char *origin)
{
    size_t count = 0;
    JSON_EACH_KEY(key, kit, kits)
        count += streq(json_get_str(kit, "origin"), origin);
    return count;
}

/* A Kit that takes the place of another inherits its name and args. */
static int put_mixin(json_t *mixins, const char *given, const struct pull_options *pull, struct error *err)
{
    AUTO_FREE char *reference = sources_absolute(given);
    AUTO_FREE char *origin = origin_of(reference, pull, err);
    if (!origin)
        return -EINVAL;
    const char *key = json_object_get(mixins, reference) ? reference : origin;
    if (key == origin && count_from(mixins, origin) > 1)
        return error_set(err, -EINVAL, "the sandbox has several Kits from %s; name the one to replace with --without",
                         origin);
    json_object_update_missing_new(mixins, json_pack("{s:{}}", key));
    json_t *kit = json_object_get(mixins, key);
    if (json_get_bool(kit, "replaced"))
        return error_set(err, -EINVAL, "%s and %s are the same Kit; name it once", json_get_text(kit, "ref"), given);
    return json_object_update_new(kit, json_pack("{s:s, s:b}", "ref", reference, "replaced", true));
}

/* {origin: the plan's record of that Kit, with its new "ref"}. Kits that share an origin go by their refs. */
static int choose_mixins(const struct sandbox_request *request, const json_t *plan, json_t *mixins, struct error *err)
{
    AUTO_JSON json_t *by_ref = json_object();
    JSON_EACH(kit, json_object_get(plan, "kits"))
        if (kit != plan_workload(plan))
            json_object_set(by_ref, json_get_text(kit, "ref"), kit);
    JSON_EACH_KEY(ref, kit, by_ref) {
        const char *origin = json_get_text(kit, "origin");
        json_object_set_new(mixins, count_from(by_ref, origin) > 1 ? ref : origin, json_copy(kit));
    }

    struct pull_options pull;
    int r = sources_pull_options(request->pull, request->quiet, &pull, err);
    if (r < 0)
        return r;
    STRV_EACH(dropped, &request->without_kits) {
        r = drop_mixin(mixins, dropped, err);
        if (r < 0)
            return r;
    }
    STRV_EACH(added, &request->kits) {
        r = put_mixin(mixins, added, &pull, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Whether one of `words`, each [KIT.]NAME=VALUE, gives this arg a new value. */
static bool is_given_anew(const struct strv *words, const json_t *kit, const char *name)
{
    STRV_EACH(word, words)
        if (kits_match_arg((struct slice){ word, strcspn(word, "=") }, kit, name) != MATCH_NONE)
            return true;
    return false;
}

static void keep_args(const json_t *kit, const struct sandbox_request *request, struct strv *kit_args)
{
    JSON_EACH_KEY(name, value, json_object_get(kit, "givenArgs"))
        if (!is_given_anew(&request->kit_args, kit, name))
            strv_add_owned(kit_args,
                           xasprintf("%s.%s=%s", json_get_text(kit, "name"), name, json_string_value(value) ?: ""));
}

/* Takes the args that `word` names out of `copy`, which is a deep copy of `plan`. */
static int forget_arg(const json_t *plan, const char *word, json_t *copy, struct error *err)
{
    bool is_found = false;
    JSON_EACH(kit, json_object_get(plan, "kits")) {
        const json_t *copied = json_array_get(json_object_get(copy, "kits"), kit_index);
        JSON_EACH_KEY(name, value, json_object_get(kit, "givenArgs")) {
            if (kits_match_arg(slice_of(word), kit, name) == MATCH_NONE)
                continue;
            json_object_del(json_object_get(copied, "givenArgs"), name);
            is_found = true;
        }
    }
    if (!is_found)
        return error_set(err, -ENOENT, "no arg %s was given a value; --without-arg takes its [KIT.]NAME", word);
    return 0;
}

int kits_revise(const struct option_use *use, struct settings *settings, struct error *err)
{
    const struct sandbox_request *request = use->request;
    /* Args are forgotten first, since --without-arg may name a Kit by a reference that --kit replaces. */
    AUTO_JSON json_t *plan = json_deep_copy(use->old_plan);
    STRV_EACH(word, &request->without_args) {
        int r = forget_arg(use->old_plan, word, plan, err);
        if (r < 0)
            return r;
    }
    AUTO_JSON json_t *mixins = json_object();
    int r = choose_mixins(request, plan, mixins, err);
    if (r < 0)
        return r;

    strv_free(&settings->kits);
    strv_free(&settings->kit_args);
    if (!use->has_new_workload)
        keep_args(plan_workload(plan), request, &settings->kit_args);
    JSON_EACH_KEY(origin, kit, mixins) {
        strv_add(&settings->kits, json_get_text(kit, "ref"));
        keep_args(kit, request, &settings->kit_args);
    }
    strv_sort_unique(&settings->kits);
    return 0;
}

int kits_replace_workload(const struct sandbox_request *request, const json_t *old_plan, struct settings *settings,
                          bool *ret_is_new, struct error *err)
{
    struct pull_options pull;
    int r = sources_pull_options(request->pull, request->quiet, &pull, err);
    if (r < 0)
        return r;
    AUTO_FREE char *reference = sources_absolute(request->workload);
    AUTO_FREE char *origin = origin_of(reference, &pull, err);
    if (!origin)
        return -EINVAL;
    *ret_is_new = !streq(origin, json_get_str(plan_workload(old_plan), "origin"));
    text_replace(&settings->agent, naming_agent(reference));
    text_replace(&settings->workload, take_ptr(&reference));
    return 0;
}

/* Once a local template is gone, its name would find a stranger's image in a registry. */
static int check_template_remains(const json_t *old_plan, const char *template, struct error *err)
{
    const char *origin = json_get_text(json_object_get(plan_workload(old_plan), "template"), "origin");
    if (!after_prefix(origin, TEMPLATE_ORIGIN))
        return 0;
    AUTO_IMAGE struct image image = { 0 };
    int r = template_resolve(template, &(struct pull_options){ PULL_NEVER, true }, &image, err);
    if (r < 0 || !after_prefix(image.origin, TEMPLATE_ORIGIN))
        return error_set(err, -ENOENT, "the template %s is gone or damaged; add --template IMAGE or --without-template",
                         template);
    return 0;
}

int kits_revise_template(const struct option_use *use, struct settings *settings, struct error *err)
{
    if (use->value && use->request->without_template)
        return error_set(err, -EINVAL, "--template contradicts --without-template");
    if (use->value)
        return kits_choose_template(use, settings, err);
    if (use->request->without_template) {
        text_replace(&settings->template, NULL);
        return 0;
    }
    if (settings->template && use->has_new_workload)
        return error_refuse(err,
                            "the template %s would replace the new workload's files; add --template IMAGE or "
                            "--without-template",
                            settings->template);
    return check_template_remains(use->old_plan, settings->template, err);
}
