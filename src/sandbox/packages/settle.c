#include "sandbox/packages/settle.h"

#include "base/alloc.h"
#include "compose/plan.h"
#include "sandbox/create/approve.h"
#include "sandbox/packages/sources.h"

/* A template may have been saved from a sandbox, whose agent then chose its sources. */
static bool is_wanted(const struct sandbox *draft, bool quiet)
{
    const json_t *workload = plan_workload(draft->plan);
    if (draft->settings.allow_packages.is_set)
        return draft->settings.allow_packages.value;
    if (!json_get_bool(workload, "builtin") || json_get_bool(workload, "host") || draft->settings.offline)
        return false;
    if (json_object_get(workload, "template") && !quiet)
        notice("a template's package sources are open only with --allow-packages");
    return !json_object_get(workload, "template");
}

bool packages_are_wanted(const struct sandbox *sandbox)
{
    return is_wanted(sandbox, true);
}

/* A plan with no Kits, so that the gate compares nothing but these hosts. */
static json_t *plan_of_sources(const json_t *plan)
{
    AUTO_STRV struct strv hosts = { 0 };
    packages_allowed(plan, &hosts);
    json_t *surface = json_array();
    STRV_EACH(host, &hosts)
        json_array_append_new(surface, json_sprintf("network runtime allow %s", host));
    return json_pack("{s:o}", "surface", surface);
}

int packages_settle(const struct sandbox_request *request, const json_t *previous, struct sandbox *draft,
                    struct error *err)
{
    bool quiet = request->quiet;
    if (!is_wanted(draft, quiet))
        return 0;
    AUTO_BUF struct buf answer = { 0 };
    AUTO_STRV struct strv hosts = { 0 };
    int r = packages_ask(draft, &answer, err);
    if (r < 0)
        return r;
    r = packages_hosts(buf_slice(&answer), draft->plan, &hosts, err);
    if (r < 0)
        return r;
    packages_allow(draft->plan, &hosts);

    /* Whoever made the image chose these hosts, so only our own may pass in silence. */
    const json_t *workload = plan_workload(draft->plan);
    AUTO_FREE char *list = strv_join(&hosts, ", ");
    if (!quiet || !json_get_bool(workload, "builtin") || json_object_get(workload, "template"))
        notice("package sources allowed: %s", *list ? list : "none");
    if (!previous)
        return 0;
    AUTO_JSON json_t *now = plan_of_sources(draft->plan), *before = plan_of_sources(previous);
    return approve_plan(now, before, NULL, request->yes, err);
}
