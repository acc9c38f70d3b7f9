#include "sandbox/fork/draft.h"

#include "base/alloc.h"
#include "base/text.h"
#include "caps/ports.h"
#include "compose/narrow.h"
#include "image/store.h"
#include "sandbox/revision.h"

static void set_instance(json_t *plan, const struct sandbox *fork)
{
    json_t *env = json_object_get(plan, "env");
    json_object_set_new(env, "SANDBOX_ID", json_string(fork->id));
    json_object_set_new(env, "SANDBOX_NAME", json_string(fork->name));
}

static bool mentions(const json_t *value, const struct sandbox *sandbox)
{
    const char *text = json_string_value(value);
    if (text)
        return strstr(text, sandbox->name) || strstr(text, sandbox->id);
    JSON_EACH(item, value)
        if (mentions(item, sandbox))
            return true;
    JSON_EACH_KEY(key, member, value)
        if (mentions(member, sandbox))
            return true;
    return false;
}

/* Whether a Kit may have put the sandbox's name or id into a request. */
static bool may_depend_on_instance(const json_t *plan, const struct sandbox *sandbox)
{
    JSON_EACH(request, json_object_get(plan, "capabilities"))
        if (mentions(json_object_get(request, "config"), sandbox))
            return true;
    return mentions(json_object_get(plan, "network"), sandbox);
}

/* The plan that the very same Kits give under the fork's name, or null if they have changed or cannot be read. */
static json_t *compose_again(const struct sandbox *fork)
{
    AUTO_JSON json_t *plan = json_copy(fork->plan);
    json_object_set_new(plan, "renamed", json_true());
    struct sandbox renamed = *fork;
    renamed.plan = plan;
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_REVISION struct revision revision = { 0 };
    int r = revision_make(&renamed, NULL, &(struct pull_options){ PULL_NEVER, true }, &revision, &ignored);
    store_release();
    return r < 0 || revision.changed ? NULL : take_ptr(&revision.plan);
}

static void make_plan(const struct sandbox *source, struct sandbox *fork)
{
    fork->plan = json_deep_copy(source->plan);
    json_t *in_full = plan_in_full(fork->plan);
    set_instance(fork->plan, fork);
    set_instance(in_full, fork);
    if (!may_depend_on_instance(in_full, source))
        return;
    bool is_settled =
        in_full == fork->plan && !json_get_bool(in_full, "partial") && !json_object_get(in_full, "outdated");
    /* A plan with this mark is made again by the next command that enters the sandbox, which asks for any approval. */
    json_object_set_new(in_full, "partial", json_true());
    json_t *plan = is_settled ? compose_again(fork) : NULL;
    if (plan) {
        json_decref(fork->plan);
        fork->plan = plan;
    }
}

void fork_draft(const struct sandbox *source, const char *name, struct sandbox *ret)
{
    *ret = (struct sandbox){
        .id = text_random_hex(16),
        .name = xstrdup(name),
        .settings = settings_copy(&source->settings),
        .network = json_deep_copy(source->network),
    };
    text_replace(&ret->settings.created, text_utc(time(NULL)));
    ports_free_host_ports(&ret->settings);
    make_plan(source, ret);
}
