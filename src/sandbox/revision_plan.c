#include "sandbox/revision_plan.h"

#include "base/alloc.h"
#include "compose/compose.h"
#include "compose/gate.h"
#include "compose/lock.h"
#include "compose/narrow.h"
#include "compose/plan.h"
#include "kit/names.h"
#include "planner/planner.h"
#include "sandbox/packages/sources.h"
#include "workspace/workspace.h"

#define GIT_IDENTITY SANDBOX_TYPE("git-identity@1")

static const json_t *kit_by(const json_t *plan, const char *key, const char *value)
{
    JSON_EACH(kit, json_object_get(plan, "kits"))
        if (streq(json_get_str(kit, key), value))
            return kit;
    return NULL;
}

static bool same_value(const json_t *a, const json_t *b)
{
    return (!a && !b) || json_equal(a, b);
}

/* The image from which the root has this Kit's files. */
static const char *image_of(const json_t *kit)
{
    return json_get_str(kit, "built") ?: json_get_text(kit, "digest");
}

/* Whether the Kit as it is now would give the same root. */
static bool has_same_files(const json_t *kit, const struct member *member)
{
    if (streq(json_get_str(kit, "digest"), member->digest))
        return !json_get_bool(kit, "outdated");
    if (json_is_null(member->layers))
        return false;
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_IMAGE struct image had = { 0 };
    if (image_load_stored(image_of(kit), &had, &ignored) < 0)
        return json_array_size(json_object_get(kit, "layers")) == 0 && json_array_size(member->layers) == 0;

    /* A Kit that was built here ends with a layer that holds its descriptor. */
    size_t count = json_array_size(had.layers) - (member->built ? 1 : 0);
    bool same = count == json_array_size(member->layers);
    JSON_EACH(layer, member->layers)
        same = same &&
               streq(json_get_str(layer, "diffId"), json_get_str(json_array_get(had.layers, layer_index), "diffId"));
    static const char *const keys[] = { "Env", "Entrypoint", "Cmd", "User", "WorkingDir" };
    TABLE_EACH(key, keys)
        same = same && same_value(json_object_get(had.config, *key), json_object_get(member->image, *key));
    return same;
}

/* Only a build finds out which packages an image has, and the root's do not change here. */
static void drop_package_requirements(struct member *member)
{
    static const char *const fields[] = { "requires", "integrates" };
    TABLE_EACH(field, fields) {
        json_t *list = member_field(member, *field);
        for (size_t i = json_array_size(list); i-- > 0;)
            if (name_is_derived(json_string_value(json_array_get(list, i))))
                json_array_remove(list, i);
    }
}

/* Returns the references of the Kits whose files have changed. Each member is left standing for the present root. */
static json_t *fit_to_root(const json_t *before, struct members *members)
{
    json_t *outdated = json_array();
    JSON_EACH(kit, json_object_get(before, "kits")) {
        struct member *member = &members->items[kit_index];
        if (!has_same_files(kit, member))
            json_array_append_new(outdated, json_string(member->ref));
        json_decref(member->image);
        member->image = member_is_workload(member) ? json_incref(json_object_get(before, "image")) : NULL;
        json_decref(member->layers);
        member->layers = json_incref(json_object_get(kit, "layers"));
        free(member->built);
        member->built = json_array_size(member->layers) > 0 ? xstrdup(image_of(kit)) : NULL;
        member->template = json_incref(json_object_get(kit, "template"));
        member->host = json_get_bool(kit, "host");
        drop_package_requirements(member);
    }
    return outdated;
}

struct selection {
    struct plan_request request;
    const json_t *before;
};

/* A credential or an agent is the same grant whatever its bounds, which the gate judges. */
static bool was_selected(const json_t *before, const json_t *request)
{
    const char *type = json_get_text(request, "type");
    const json_t *config = json_object_get(request, "config");
    JSON_EACH(earlier, json_object_get(before, "capabilities")) {
        const json_t *its = json_object_get(earlier, "config");
        if (!streq(json_get_str(earlier, "type"), type))
            continue;
        if (same_value(its, config) || streq(type, SANDBOX_TYPE("ssh-agent@1")))
            return true;
        if (streq(type, SANDBOX_TYPE("credential@1")) && json_get_bool(request, "optional") &&
            streq(json_get_str(its, "service"), json_get_str(config, "service")))
            return true;
    }
    return false;
}

static const char *why_skipped(const json_t *before, const json_t *request)
{
    JSON_EACH(skipped, json_get_bool(request, "optional") ? json_object_get(before, "skipped") : NULL)
        if (streq(json_get_str(skipped, "kit"), json_get_str(request, "kit")) &&
            streq(json_get_str(skipped, "path"), json_get_str(request, "path")) &&
            streq(json_get_str(skipped, "type"), json_get_str(request, "type")))
            return json_get_text(skipped, "reason");
    return NULL;
}

/* Earlier decisions hold until a recreate, so that only a Kit's change, and not the host's, changes the plan. */
static char *refusal(const void *context, const json_t *request)
{
    const struct selection *selection = context;
    if (was_selected(selection->before, request))
        return NULL;
    const char *reason = why_skipped(selection->before, request);
    if (reason)
        return xstrdup(reason);
    return planner_refusal(&selection->request, request);
}

static json_t *essences_of(const json_t *plan, const char *type)
{
    json_t *found = json_array();
    JSON_EACH(request, json_object_get(plan, "capabilities"))
        if (streq(json_get_str(request, "type"), type))
            json_array_append_new(found, request_essence(request));
    return found;
}

static json_t *install_hooks(const json_t *plan)
{
    AUTO_JSON json_t *lifecycles = essences_of(plan, SANDBOX_TYPE("lifecycle@1"));
    const json_t *config = json_object_get(json_array_get(lifecycles, 0), "config");
    return json_incref(json_object_get(config, "install")) ?: json_array();
}

/* What only a fresh root can take, in words; or null. */
static char *find_root_changes(const json_t *before, const json_t *plan, const json_t *outdated)
{
    AUTO_STRV struct strv changes = { 0 };
    JSON_EACH(ref, outdated)
        strv_add_owned(&changes, xasprintf("the files of %s", json_string_value(ref)));
    AUTO_JSON json_t *old_hooks = install_hooks(before), *new_hooks = install_hooks(plan);
    /* A fork has the root that these hooks made, even if they name the sandbox. */
    if (!json_equal(old_hooks, new_hooks) && !json_get_bool(before, "renamed"))
        strv_add(&changes, "the install hooks");
    static const char *const types[] = { SANDBOX_TYPE("sbx@1"), SANDBOX_TYPE("agent-skill@1"), GIT_IDENTITY };
    TABLE_EACH(type, types) {
        AUTO_JSON json_t *had = essences_of(before, *type), *has = essences_of(plan, *type);
        if (!json_equal(had, has))
            strv_add(&changes, after_prefix(*type, SANDBOX_TYPE("")));
    }
    return changes.len > 0 ? strv_join(&changes, ", ") : NULL;
}

/* The identity is a grant, but one that is written into the root, where it stays. */
static bool goes_with_root(const json_t *request)
{
    const char *type = json_get_text(request, "type");
    return streq(type, GIT_IDENTITY) || (!request_grants(request) && !streq(type, SANDBOX_TYPE("resources@1")));
}

static void keep_identity_line(json_t *surface, bool granted)
{
    AUTO_STRV struct strv lines = { 0 };
    JSON_EACH(line, surface)
        if (!streq(json_string_value(line), "git-identity"))
            strv_add(&lines, json_string_value(line));
    if (granted)
        strv_add(&lines, "git-identity");
    strv_sort_unique(&lines);
    AUTO_JSON json_t *kept = json_from_strv(&lines);
    json_array_clear(surface);
    json_array_extend(surface, kept);
}

/* New hooks and commands may rely on files that this root lacks. */
static void keep_root_requests(const json_t *before, json_t *plan)
{
    json_t *requests = json_array();
    JSON_EACH(request, json_object_get(before, "capabilities"))
        if (goes_with_root(request))
            json_array_append(requests, request);
    JSON_EACH(request, json_object_get(plan, "capabilities"))
        if (!goes_with_root(request))
            json_array_append(requests, request);
    json_object_set_new(plan, "capabilities", requests);
    json_object_set(plan, "env", json_object_get(before, "env"));
    json_object_set(plan, "provides", json_object_get(before, "provides"));

    keep_identity_line(json_object_get(plan, "surface"), plan_capability(before, GIT_IDENTITY));
    JSON_EACH(kit, json_object_get(plan, "kits")) {
        const json_t *earlier = kit_by(before, "ref", json_get_text(kit, "ref"));
        json_t *surface = json_object_get(kit, "surface");
        if (!json_has_str(json_object_get(earlier, "surface"), "git-identity"))
            keep_identity_line(surface, false);
    }
}

/* Layers are stacked in the order of the Kits, so that order is the root's too. */
static void keep_kit_records(const json_t *before, json_t *plan, const json_t *outdated)
{
    json_t *kits = json_array();
    JSON_EACH(earlier, json_object_get(before, "kits")) {
        const char *ref = json_get_text(earlier, "ref");
        json_t *kit = json_copy((json_t *)kit_by(plan, "ref", ref));
        json_object_del(kit, "env");
        json_object_set(kit, "env", json_object_get(earlier, "env"));
        if (json_has_str(outdated, ref))
            json_object_set_new(kit, "outdated", json_true());
        json_array_append_new(kits, kit);
    }
    json_object_set_new(plan, "kits", kits);
    json_object_set(plan, "image", json_object_get(before, "image"));
}

/* A source that a Kit now bounds is left out, as it would be at create. */
static int keep_package_sources(const json_t *before, json_t *plan, struct error *err)
{
    AUTO_STRV struct strv had = { 0 }, hosts = { 0 };
    AUTO_BUF struct buf urls = { 0 };
    packages_allowed(before, &had);
    STRV_EACH(host, &had)
        buf_printf(&urls, "https://%s\n", host);
    int r = packages_hosts(buf_slice(&urls), plan, &hosts, err);
    if (r == 0)
        packages_allow(plan, &hosts);
    return r;
}

static int check_same_members(const json_t *before, const json_t *plan, struct error *err)
{
    JSON_EACH(earlier, json_object_get(before, "kits")) {
        const json_t *kit = kit_by(plan, "ref", json_get_text(earlier, "ref"));
        if (!streq(json_get_str(kit, "kind"), json_get_str(earlier, "kind")))
            return error_refuse(err, "%s is no longer a %s of its own", json_get_text(earlier, "ref"),
                                json_get_text(earlier, "kind"));
    }
    return 0;
}

int revision_compose(const struct sandbox *sandbox, struct members *members, const json_t *lock, const json_t *env,
                     json_t **ret_plan, struct error *err)
{
    const json_t *before = plan_in_full(sandbox->plan);
    const struct settings *settings = &sandbox->settings;
    AUTO_JSON json_t *outdated = fit_to_root(before, members), *plan = NULL;
    struct selection selection = {
        .request = { .name = sandbox->name, .settings = settings },
        .before = before,
    };
    /* The Kits' records hold what the user gave, unless a lock file gave it. */
    struct strv kit_args = lock ? settings->kit_args : (struct strv){ 0 };
    struct composition composition = {
        .kit_args = kit_args,
        .env = env,
        .instance = { sandbox->id, sandbox->name, workspace_target(workspaces_first(settings)) },
        .selector = { refusal, &selection },
    };
    int r = compose_plan(members, &composition, &plan, err);
    if (r == 0)
        r = check_same_members(before, plan, err);
    if (r == 0)
        r = planner_check_rules(plan, err);
    if (r == 0 && lock)
        r = lock_check(lock, plan, err);
    if (r == 0)
        r = keep_package_sources(before, plan, err);
    if (r < 0)
        return r;

    AUTO_FREE char *root_changes = find_root_changes(before, plan, outdated);
    keep_kit_records(before, plan, outdated);
    if (root_changes) {
        keep_root_requests(before, plan);
        json_object_set_new(plan, "outdated", json_string(root_changes));
    }
    *ret_plan = take_ptr(&plan);
    return 0;
}
