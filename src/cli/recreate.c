#include "base/alloc.h"
#include "base/spelling.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/draft.h"
#include "cli/kit/options.h"
#include "cli/provisions.h"
#include "compose/narrow.h"
#include "compose/plan.h"
#include "image/template.h"
#include "planner/source.h"
#include "sandbox/clone/fetch.h"
#include "sandbox/create/naming.h"
#include "sandbox/manage.h"
#include "workspace/shared_sockets.h"

static char *origin_of(const char *reference, const struct pull_options *pull, struct error *err)
{
    AUTO_MEMBERS struct members members = { 0 };
    struct member *member = members_add(&members);
    return source_load(reference, SOURCE_TO_READ, NULL, pull, member, err) < 0 ? NULL : xstrdup(member->origin);
}

/* The Kit need not be readable any more, so its reference, origin or short name is enough. */
static int drop_mixin(json_t *mixins, const char *given, struct error *err)
{
    AUTO_FREE char *reference = draft_reference(given);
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
    AUTO_FREE char *reference = draft_reference(given);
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
static int choose_mixins(const struct args *args, const json_t *plan, json_t *mixins, struct error *err)
{
    AUTO_JSON json_t *by_ref = json_object();
    JSON_EACH(kit, json_object_get(plan, "kits"))
        if (kit != plan_workload(plan))
            json_object_set(by_ref, json_get_text(kit, "ref"), kit);
    JSON_EACH_KEY(ref, kit, by_ref) {
        const char *origin = json_get_text(kit, "origin");
        json_object_set_new(mixins, count_from(by_ref, origin) > 1 ? ref : origin, json_copy(kit));
    }

    AUTO_STRV struct strv dropped = { 0 }, added = { 0 };
    args_values(args, "without", &dropped);
    args_values(args, "kit", &added);
    struct pull_options pull;
    int r = kit_pull_from_args(args, &pull, err);
    for (size_t i = 0; r >= 0 && i < dropped.len; i++)
        r = drop_mixin(mixins, dropped.items[i], err);
    for (size_t i = 0; r >= 0 && i < added.len; i++)
        r = put_mixin(mixins, added.items[i], &pull, err);
    return r;
}

/* Whether one of `words`, each [KIT.]NAME or [KIT.]NAME=VALUE, speaks of this arg. */
static bool is_named(const struct strv *words, const char *qualified, const char *name)
{
    STRV_EACH(word, words) {
        struct slice key = { word, strcspn(word, "=") };
        if (slice_is(key, qualified) || slice_is(key, name))
            return true;
    }
    return false;
}

static void keep_args(const json_t *kit, const struct strv *superseded, struct strv *kit_args)
{
    JSON_EACH_KEY(name, value, json_object_get(kit, "givenArgs")) {
        AUTO_FREE char *qualified = xasprintf("%s.%s", json_get_text(kit, "name"), name);
        if (!is_named(superseded, qualified, name))
            strv_add_owned(kit_args, xasprintf("%s=%s", qualified, json_string_value(value) ?: ""));
    }
}

static bool has_given_arg(const json_t *plan, const char *word)
{
    JSON_EACH(kit, json_object_get(plan, "kits"))
        JSON_EACH_KEY(name, value, json_object_get(kit, "givenArgs")) {
            AUTO_FREE char *qualified = xasprintf("%s.%s", json_get_text(kit, "name"), name);
            if (streq(word, qualified) || streq(word, name))
                return true;
        }
    return false;
}

static int choose_workload(const struct args *args, const json_t *plan, struct settings *settings, bool *ret_same,
                           struct error *err)
{
    *ret_same = true;
    if (args->operands.len < 2)
        return 0;
    struct pull_options pull;
    int r = kit_pull_from_args(args, &pull, err);
    AUTO_FREE char *reference = draft_reference(args->operands.items[1]);
    AUTO_FREE char *origin = r < 0 ? NULL : origin_of(reference, &pull, err);
    if (!origin)
        return -EINVAL;
    *ret_same = streq(origin, json_get_str(plan_workload(plan), "origin"));
    text_replace(&settings->agent, naming_agent(reference));
    text_replace(&settings->workload, take_ptr(&reference));
    return 0;
}

static int choose_template(const struct args *args, const json_t *plan, bool same_workload, struct settings *settings,
                           struct error *err)
{
    const char *given = args_value(args, "template"), *kept = settings->template;
    if (given && args_flag(args, "without-template"))
        return error_set(err, -EINVAL, "--template contradicts --without-template");
    if (given || args_flag(args, "without-template")) {
        AUTO_FREE char *reference = given ? draft_reference(given) : NULL;
        if (reference && !text_is_utf8(slice_of(reference)))
            return error_set(err, -EINVAL, "the path of %s is not UTF-8; rename it", reference);
        text_replace(&settings->template, take_ptr(&reference));
        return 0;
    }
    if (kept && !same_workload)
        return error_refuse(err,
                            "the template %s would replace the new workload's files; add --template IMAGE or "
                            "--without-template",
                            kept);
    /* Once a local template is gone, its name would find a stranger's image in a registry. */
    if (!after_prefix(json_get_text(json_object_get(plan_workload(plan), "template"), "origin"), TEMPLATE_ORIGIN))
        return 0;
    AUTO_IMAGE struct image image = { 0 };
    int r = template_resolve(kept, &(struct pull_options){ PULL_NEVER, true }, &image, err);
    if (r < 0 || !after_prefix(image.origin, TEMPLATE_ORIGIN))
        return error_set(err, -ENOENT, "the template %s is gone or damaged; add --template IMAGE or --without-template",
                         kept);
    return 0;
}

static int choose_sockets(const struct args *args, struct settings *settings, struct error *err)
{
    AUTO_STRV struct strv dropped = { 0 };
    args_values(args, "without-socket", &dropped);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < dropped.len; i++)
        r = shared_sockets_remove(settings, dropped.items[i], err);
    return r < 0 ? r : sockets_from_args(args, settings, err);
}

static int revise_settings(const struct args *args, const json_t *plan, struct settings *settings, struct error *err)
{
    AUTO_JSON json_t *mixins = json_object();
    bool same_workload = true;
    int r = choose_mixins(args, plan, mixins, err);
    if (r >= 0)
        r = choose_workload(args, plan, settings, &same_workload, err);
    if (r >= 0)
        r = choose_template(args, plan, same_workload, settings, err);
    if (r >= 0)
        r = draft_add_hidden(args, settings, err);
    if (r >= 0)
        r = resources_from_args(args, settings, err);
    if (r >= 0)
        r = choose_sockets(args, settings, err);
    if (r < 0)
        return r;

    AUTO_STRV struct strv superseded = { 0 };
    strv_free(&settings->kits);
    strv_free(&settings->kit_args);
    args_values(args, "kit-arg", &settings->kit_args);
    args_values(args, "without-arg", &superseded);
    STRV_EACH(word, &superseded)
        if (!has_given_arg(plan, word))
            return error_set(err, -ENOENT, "no arg %s was given a value; --without-arg takes its [KIT.]NAME", word);
    args_values(args, "kit-arg", &superseded);
    if (same_workload)
        keep_args(plan_workload(plan), &superseded, &settings->kit_args);
    JSON_EACH_KEY(origin, kit, mixins) {
        strv_add(&settings->kits, json_get_text(kit, "ref"));
        keep_args(kit, &superseded, &settings->kit_args);
    }
    strv_sort_unique(&settings->kits);
    return 0;
}

static int run(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox current = { 0 };
    int r = naming_find(args->operands.items[0], &current, err);
    if (r == 0)
        r = sandbox_check_format(&current, err);
    if (r < 0)
        return r;
    if (current.settings.ephemeral)
        return error_set(err, -EINVAL, "sandbox '%s' is being removed, or was run with --rm and ends with its command",
                         current.name);

    AUTO_SANDBOX struct sandbox next = {
        .id = xstrdup(current.id),
        .name = xstrdup(current.name),
        .settings = settings_copy(&current.settings),
        .network = json_incref(current.network),
    };
    next.settings.skip_install = args_flag(args, "no-install");
    /* Up to here and through the gate, the sandbox is not touched. */
    r = revise_settings(args, current.plan, &next.settings, err);
    if (r >= 0)
        r = draft_store_plan_options(args, &next.settings, err);
    if (r >= 0)
        r = draft_complete(args, plan_in_full(current.plan), &next, err);
    if (r >= 0 && !args_flag(args, "force"))
        r = clone_check_root(&current, err);
    AUTO_CLOSE int control = r < 0 ? r : manage_replace(&current, &next, err);
    if (control < 0)
        return control;
    puts(next.name);
    return 0;
}

static const struct cli_option options[] = {
    { "", .include = draft_plan_options },
    { "without", 0, "REF", "Drop a mixin; repeatable" },
    { "without-arg", 0, "[KIT.]NAME", "Forget the value given to an arg; repeatable" },
    { "template", 't', "IMAGE", "Take the root filesystem from this template or image" },
    { "without-template", 0, NULL, "Go back to the workload's own root filesystem" },
    { "force", 'f', NULL, "Discard the work that a clone has in the root, such as a worktree in /tmp" },
    { "no-install", 0, NULL, "Run no install hooks on the fresh root filesystem" },
    { "hide", 0, "GLOB", "Hide the workspaces' files that match, too; repeatable" },
    { "", .include = socket_options },
    { "without-socket", 0, "PATH", "Stop sharing this socket; repeatable" },
    { "", .include = resource_options },
    { 0 },
};

const struct command command_recreate = {
    .name = "recreate",
    .summary = "Update a sandbox's Kits, asking first if they want more",
    .usage = "SANDBOX [WORKLOAD]",
    .completion.sandboxes = true,
    .details = "--kit replaces the Kit from the same repository or folder, or adds it; the others stay.\n"
               "The sandbox keeps its name, id, workspaces, secrets and network rules, but gets a fresh root\n"
               "filesystem. A refusal or a failure leaves it as it was.",
    .options = options,
    .min_operands = 1,
    .max_operands = 2,
    .run = run,
};
