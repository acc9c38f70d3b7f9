#include "planner/planner.h"

#include "base/fs.h"
#include "build/git.h"
#include "caps/table.h"
#include "compose/compose.h"
#include "compose/lock.h"
#include "image/template.h"
#include "planner/source.h"
#include "policy/policy.h"
#include "workspace/exposure.h"

enum {
    LOCK_SIZE_LIMIT = 16 << 20,
};

int planner_read_lock(const char *path, json_t **ret, struct error *err)
{
    AUTO_BUF struct buf text = { 0 };
    int r = read_file_at(AT_FDCWD, path, LOCK_SIZE_LIMIT, &text);
    if (r == -EFBIG)
        return error_set(err, r, "%s is over the size limit of 16 MiB for a lock file", path);
    if (r < 0)
        return error_code(err, r, "cannot read the lock file %s", path);
    r = lock_parse(buf_slice(&text), ret, err);
    if (r < 0)
        return error_wrap(err, r, "%s", path);
    return 0;
}

/* A recipe runs on the host, so one that the lock does not cover is refused before it can be built. */
static int check_source(const char *ref, const struct plan_request *request, const json_t *lock, struct error *err)
{
    bool may_have_recipe = source_is_path(ref) || after_prefix(ref, GIT_PREFIX);
    if (!lock || !request->id || !may_have_recipe)
        return 0;
    AUTO_MEMBER struct member source = { 0 };
    int r = source_load(ref, SOURCE_TO_PLAN, NULL, &request->pull, &source, err);
    if (r < 0)
        return r;
    return lock_check_digest(lock, ref, source.digest, err);
}

static int add_member(struct members *members, const char *ref, const struct plan_request *request, const json_t *lock,
                      struct error *err)
{
    struct member *member = members_add(members);
    const char *pin = json_get_str(lock_find(lock, ref, NULL), "digest");
    int r = check_source(ref, request, lock, err);
    if (r < 0)
        return r;
    r = source_load(ref, request->id ? SOURCE_TO_RUN : SOURCE_TO_PLAN, pin, &request->pull, member, err);
    if (r < 0)
        return r;
    if (member->plain_image && members->count > 1)
        return error_refuse(err, "%s is an image without a Kit descriptor, so it cannot be a mixin", ref);
    member->given = json_deep_copy(json_object_get(lock_find(lock, ref, member->digest), "args"));
    return 0;
}

/* The workload keeps its declarations, command and user. The template's variables go with its files. */
static int apply_template(struct member *workload, const struct plan_request *request, struct error *err)
{
    if (request->locked)
        return error_refuse(err, "a lock file does not cover --template; leave out one of the two");
    AUTO_IMAGE struct image image = { 0 };
    int r = exposure_check_layout(request->template, err);
    if (r < 0)
        return r;
    r = template_resolve(request->template, &request->pull, &image, err);
    if (r < 0)
        return r;
    bool needs_host = json_get_str(json_object_get(image.config, "Labels"), TEMPLATE_HOST_LABEL);
    if (needs_host && !workload->host)
        return error_refuse(err, "%s was saved from the host workload, and works only with that", request->template);
    workload->host = needs_host;
    json_decref(workload->layers);
    workload->layers = take_ptr(&image.layers);
    workload->template =
        json_pack("{s:s, s:s, s:s}", "ref", request->template, "origin", image.origin, "digest", image.digest);
    if (!workload->image)
        workload->image = json_object();
    json_object_update_missing_new(workload->image, json_pack("{s:[]}", "Env"));
    json_array_extend(json_object_get(workload->image, "Env"), json_object_get(image.config, "Env"));
    return 0;
}

char *planner_refusal(const struct plan_request *plan, const json_t *request)
{
    return caps_refuse(&(struct cap_request){
        .sandbox_name = plan->name,
        .settings = plan->settings,
        .unmet_skills = plan->unmet_skills,
        .type = json_get_text(request, "type"),
        .config = json_object_get(request, "config"),
        .optional = json_get_bool(request, "optional"),
    });
}

static int add_members(struct members *members, const struct plan_request *request, const json_t *lock,
                       struct error *err)
{
    int r = add_member(members, request->workload, request, lock, err);
    if (r < 0)
        return r;
    if (request->template) {
        r = apply_template(&members->items[0], request, err);
        if (r < 0)
            return r;
    }
    STRV_EACH(ref, &request->kits) {
        r = add_member(members, ref, request, lock, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static char *refusal(const void *context, const json_t *request)
{
    return planner_refusal(context, request);
}

/* The specification leaves patterns to the runtime, so a valid Kit can have one that ours cannot match. */
static int check_rules(const json_t *plan, const char *phase, struct error *err)
{
    AUTO_JSON json_t *rules = policy_rules(plan, phase, NULL, false);
    AUTO_POLICY struct policy *policy = NULL;
    return policy_compile(rules, &policy, err);
}

int planner_check_rules(const json_t *plan, struct error *err)
{
    int r = check_rules(plan, "install", err);
    if (r < 0)
        return r;
    return check_rules(plan, "runtime", err);
}

int planner_make(const struct plan_request *request, json_t **ret_plan, struct error *err)
{
    if (request->kits.len >= MEMBER_LIMIT)
        return error_set(err, -E2BIG, "more Kits than the limit of %d", MEMBER_LIMIT);
    AUTO_JSON json_t *lock = request->settings ? json_incref(request->settings->locked.lock) : NULL;
    AUTO_MEMBERS struct members members = { 0 };
    if (request->locked && !lock) {
        int r = planner_read_lock(request->locked, &lock, err);
        if (r < 0)
            return r;
    }
    int r = add_members(&members, request, lock, err);
    if (r < 0)
        return r;

    struct composition composition = {
        .kit_args = request->kit_args,
        .env = request->env,
        .instance = { request->id, request->name, request->workspace },
        .selector = { request->id ? refusal : NULL, request },
    };
    AUTO_JSON json_t *plan = NULL;
    r = compose_plan(&members, &composition, &plan, err);
    if (r < 0)
        return r;
    if (request->id) {
        r = planner_check_rules(plan, err);
        if (r < 0)
            return r;
    }
    if (lock) {
        r = lock_check(lock, plan, err);
        if (r < 0)
            return r;
    }
    JSON_EACH(warning, json_object_get(plan, "warnings"))
        notice("warning: %s", json_string_value(warning));
    *ret_plan = take_ptr(&plan);
    return 0;
}
