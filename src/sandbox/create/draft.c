#include "sandbox/create/draft.h"

#include "base/alloc.h"
#include "base/text.h"
#include "caps/resources.h"
#include "caps/table.h"
#include "image/store.h"
#include "planner/planner.h"
#include "sandbox/clone/make.h"
#include "sandbox/create/announce.h"
#include "sandbox/create/approve.h"
#include "sandbox/create/naming.h"
#include "sandbox/create/places.h"
#include "sandbox/layout.h"
#include "sandbox/manage.h"
#include "sandbox/names.h"
#include "sandbox/network/edit.h"
#include "sandbox/packages/settle.h"
#include "sandbox/report/warnings.h"
#include "sandbox/request/apply.h"
#include "sandbox/revision.h"
#include "workspace/exposure.h"
#include "workspace/workspace.h"

int draft_from_request(const struct sandbox_request *request, struct sandbox *draft, struct error *err)
{
    int r = request_make_settings(request, &draft->settings, err);
    if (r < 0)
        return r;
    draft->id = text_random_hex(16);
    draft->network = json_object();
    warnings_follow(draft->id);
    return naming_choose(request->name, draft, err);
}

int draft_read_environment(const struct sandbox_request *request, const struct settings *settings,
                           struct sandbox *draft, struct error *err)
{
    STRV_EACH(assignment, &request->env.assignments)
        strv_add_owned(&draft->settings.typed_env, xstrndup(assignment, strcspn(assignment, "=")));
    json_t *env = NULL;
    int r = environment_read(&request->env, settings, &env, err);
    return r < 0 ? r : json_object_update_new(draft->settings.env, env);
}

static int make_plan(const struct sandbox_request *request, const struct pull_options *pull, const json_t *unmet_skills,
                     struct sandbox *draft, struct error *err)
{
    const struct settings *settings = &draft->settings;
    struct plan_request planned = {
        .workload = settings->workload,
        .template = settings->template,
        .kits = settings->kits,
        .kit_args = settings->kit_args,
        .env = settings->env,
        .locked = request->locked,
        .pull = *pull,
        .name = draft->name,
        .id = draft->id,

        .workspace = workspace_target(workspaces_first(settings)),
        .settings = settings,
        .unmet_skills = unmet_skills,
    };
    return planner_make(&planned, &draft->plan, err);
}

/* What is asked for and could not be given is said before anything is approved. */
static int check_feasible(const struct sandbox_request *request, const json_t *previous, const struct sandbox *draft,
                          struct error *err)
{
    int r = request_check_effects(request, draft, err);
    if (r < 0)
        return r;
    r = places_check(draft, err);
    if (r < 0)
        return r;
    request_warn_of_effects(request, draft);

    /* The start finds out too whether the limits can be applied, so the trial is made only to spare a question. */
    if (request->yes)
        return 0;
    r = approve_is_needed(draft->plan, previous, draft->network, err);
    return r > 0 ? resources_try(draft, err) : r;
}

/* A later round only selects less, so the user hears nothing twice. */
static int plan_round(const struct sandbox_request *request, const struct pull_options *pull, const json_t *previous,
                      json_t *unmet_skills, struct sandbox *draft, struct error *err)
{
    bool is_first = json_object_size(unmet_skills) == 0;
    json_decref(take_ptr(&draft->plan));
    int r = make_plan(request, pull, unmet_skills, draft, err);
    if (r < 0)
        return r;
    r = sources_check_build_args_used(pull->unused_args, err);
    if (r < 0)
        return r;
    r = is_first ? check_feasible(request, previous, draft, err) : 0;
    if (r < 0)
        return r;
    r = network_edit_draft(&request->network, !is_first || request->quiet, draft, err);
    if (r < 0)
        return r;
    r = caps_review(draft, previous, err);
    if (r < 0)
        return r;
    r = is_first ? layout_review(draft, err) : 0;
    if (r < 0)
        return r;
    r = approve_plan(draft->plan, previous, draft->network, request->yes, err);
    if (r < 0)
        return r;
    return layout_prepare(draft, pull, unmet_skills, err);
}

/* Whether a bundled skill fits shows only in the layers. If one does not, selection is made again without it. */
static int settle_plan(const struct sandbox_request *request, const struct pull_options *pull, const json_t *previous,
                       struct sandbox *draft, struct error *err)
{
    AUTO_JSON json_t *unmet_skills = json_object();
    size_t known;
    do {
        known = json_object_size(unmet_skills);
        int r = plan_round(request, pull, previous, unmet_skills, draft, err);
        if (r < 0)
            return r;
    } while (json_object_size(unmet_skills) > known);
    return 0;
}

/* A lock file is named anew at each recreate, which is how a sandbox is freed from one. */
static int choose_lock(const struct sandbox_request *request, struct sandbox *draft, struct error *err)
{
    if (!request->locked) {
        if (draft->settings.locked.lock)
            notice("without --locked, sandbox '%s' follows its lock file no longer", draft->name);
        json_decref(take_ptr(&draft->settings.locked.lock));
        text_replace(&draft->settings.locked.path, NULL);
        return 0;
    }
    return revision_read_lock(request->locked, &draft->settings.locked, err);
}

int draft_complete(const struct sandbox_request *request, const json_t *previous, struct sandbox *draft,
                   struct error *err)
{
    if (request->hide.len > 0 && !workspaces_first(&draft->settings))
        return error_set(err, -EINVAL, "--hide has nothing to hide without a workspace; name one");
    struct pull_options pull;
    int r = sources_pull_options(request->pull, request->quiet, &pull, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *unused_args = json_object();
    r = sources_build_args(&request->build_args, unused_args, err);
    if (r < 0)
        return r;
    pull.unused_args = unused_args;
    pull.build_args = draft->settings.build_args;
    pull.signer = draft->settings.signer;
    pull.yes = request->yes;
    pull.settings = &draft->settings;

    r = choose_lock(request, draft, err);
    if (r < 0)
        return r;
    r = settle_plan(request, &pull, previous, draft, err);
    if (r < 0)
        return r;
    r = packages_settle(request, previous, draft, err);
    if (r < 0)
        return r;
    r = exposure_record(&draft->settings, err);
    if (r < 0)
        return r;
    if (!request->quiet)
        announce_skipped(draft->plan);
    return caps_pin(draft, err);
}

/* Returns a connection to the supervisor. */
static int complete_and_start(const struct sandbox_request *request, struct sandbox *draft, struct error *err)
{
    int r = clone_check_request(&draft->settings, err);
    if (r < 0)
        return r;
    r = request->name ? names_confirm(draft, request->yes, err) : 0;
    if (r < 0)
        return r;
    r = draft_complete(request, NULL, draft, err);
    if (r < 0)
        return r;
    return manage_create(draft, err);
}

int draft_create(const struct sandbox_request *request, struct sandbox *draft, struct error *err)
{
    int control = complete_and_start(request, draft, err);
    store_release();
    if (control >= 0)
        clone_check_out_lfs(draft);
    if (control >= 0 && !request->quiet)
        announce_created(request, draft);
    warnings_show_new();
    return control;
}
