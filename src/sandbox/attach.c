#include "sandbox/attach.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/ui.h"
#include "caps/storage.h"
#include "caps/table.h"
#include "compose/gate.h"
#include "compose/narrow.h"
#include "compose/plan.h"
#include "control/control.h"
#include "image/store.h"
#include "sandbox/create/approve.h"
#include "sandbox/manage.h"
#include "sandbox/request/reuse.h"
#include "sandbox/revision.h"
#include "store/approvals.h"

enum {
    MAX_ATTEMPTS = 8, /* each lost to another command that changed the record first */
};

/* The reference of a Kit whose approval has been revoked, in `ret`; or null. */
static int find_revoked(const json_t *plan, const char **ret, struct error *err)
{
    *ret = NULL;
    JSON_EACH(kit, json_object_get(plan, "kits")) {
        if (json_get_bool(kit, "builtin") || json_array_size(json_object_get(kit, "surface")) == 0)
            continue;
        AUTO_JSON json_t *approved = NULL;
        int r = approvals_load(json_get_text(kit, "origin"), &approved, err);
        if (r < 0)
            return r;
        AUTO_JSON json_t *asked =
            json_array_size(approved) > 0 ? NULL : gate_compare(NULL, json_object_get(kit, "surface"), false);
        if (gate_widens(asked))
            *ret = json_get_text(kit, "ref");
    }
    return 0;
}

static int withhold(struct sandbox *sandbox, struct error *err)
{
    bool running = control_is_running(sandbox);
    if (running && !json_object_get(sandbox->plan, "withheld"))
        notice("sandbox '%s' has lost its network, credentials, ports and SSH agent until that is settled",
               sandbox->name);
    AUTO_JSON json_t *plan = plan_withhold(sandbox->plan, running);
    return manage_revise(sandbox, plan, &sandbox->settings, err);
}

/* The words that make `recreate` do without `kit`. Null stands for no one Kit, and the lock file goes by itself. */
static char *words_to_drop(const struct sandbox *sandbox, const json_t *kit)
{
    if (!kit)
        return xstrdup(sandbox->settings.locked.lock ? "" : " --without KIT");
    if (kit == plan_workload(plan_in_full(sandbox->plan)))
        return xstrdup(" OTHER-WORKLOAD");
    return xasprintf(" --without %s", json_get_text(kit, "name"));
}

/* `cause` says why the Kits cannot be followed, and `kit`, unless null, which of them. */
static int fail_closed(struct sandbox *sandbox, const struct attach_mode *mode, const json_t *kit, struct error *cause,
                       struct error *err)
{
    AUTO_FREE char *name = xstrdup(sandbox->name), *change = words_to_drop(sandbox, kit);
    if (mode->rescue)
        notice("sandbox '%s' goes without its Kits' grants, because they cannot be followed: %s", name, cause->message);
    int r = withhold(sandbox, err);
    if (r < 0 || mode->rescue)
        return r;
    return error_refuse(err,
                        "sandbox '%s' cannot follow its Kits: %s\n"
                        "Mend that, or go on with a fresh root: 'kitbox recreate %s%s'. "
                        "'kitbox cp', 'fetch', 'save' and 'exec --rescue' still get your work out",
                        name, cause->message, name, change);
}

/* Shows what `next` takes away. What it adds is shown when it is approved. */
static void show_narrowing(const struct sandbox *sandbox, const json_t *before, const json_t *next)
{
    AUTO_JSON json_t *changes =
        gate_compare(json_object_get(before, "surface"), json_object_get(next, "surface"), false);
    if (json_array_size(changes) == 0 || gate_widens(changes))
        return;
    notice("the Kits of sandbox '%s' have changed, and it has narrowed with them:", sandbox->name);
    AUTO_FREE char *text = gate_render(changes, "", "", ui_wants_color());
    ui_show(text);
}

static int narrow(struct sandbox *sandbox, const json_t *next, struct error *err)
{
    AUTO_JSON json_t *before = json_incref(plan_in_full(sandbox->plan));
    AUTO_JSON json_t *common = plan_narrow(before, next, gate_user_allows(sandbox->network));
    AUTO_JSON json_t *unchanged = plan_narrow(before, before, false);
    show_narrowing(sandbox, unchanged, common);
    return manage_revise(sandbox, common, &sandbox->settings, err);
}

/* Variables and instructions count, because the sandbox that changed them may be another project's. */
static void add_setup(json_t *setup, const json_t *plan)
{
    json_object_set(setup, "variables", json_object_get(plan, "env"));
    JSON_EACH(request, json_object_get(plan, "capabilities")) {
        const char *type = json_get_text(request, "type");
        if (request_grants(request))
            continue;
        json_object_update_missing_new(setup, json_pack("{s[]}", type));
        json_array_append_new(json_object_get(setup, type), request_essence(request));
    }
}

/* The types that grant nothing, and so pass the gate, but differ between the plans: hooks, limits and their like. */
static void find_setup_changes(const json_t *before, const json_t *next, struct strv *types)
{
    AUTO_JSON json_t *had = json_object(), *has = json_object();
    add_setup(had, before);
    add_setup(has, next);
    JSON_EACH_KEY(type, requests, had)
        if (!json_equal(requests, json_object_get(has, type)))
            strv_add(types, after_prefix(type, SANDBOX_TYPE("")) ?: type);
    JSON_EACH_KEY(type, requests, has)
        if (!json_object_get(had, type))
            strv_add(types, after_prefix(type, SANDBOX_TYPE("")) ?: type);
}

/* A change of setup needs a question of its own only where the permissions bring none. */
static int approve_change(const struct sandbox *sandbox, const json_t *next, bool changes_setup, bool yes,
                          struct error *err)
{
    const json_t *before = plan_in_full(sandbox->plan);
    int needed = approve_is_needed(next, before, sandbox->network, err);
    if (needed < 0)
        return needed;
    if (!needed && changes_setup && !yes) {
        int r = ui_approve("that change needs", err);
        if (r < 0)
            return r;
    }
    return approve_plan(next, before, sandbox->network, yes, err);
}

static int ask(const struct sandbox *sandbox, const json_t *next, const struct strv *setup, bool yes, struct error *err)
{
    if (setup->len > 0) {
        AUTO_FREE char *types = strv_join(setup, ", ");
        notice("the Kits of sandbox '%s' have changed their %s, in a place that a sandbox could write to",
               sandbox->name, types);
    }
    int r = approve_change(sandbox, next, setup->len > 0, yes, err);
    if (r >= 0 || !err->refused)
        return r;
    AUTO_FREE char *cause = take_ptr(&err->message);
    return error_refuse(err, "%s\nTo approve it for every later command: kitbox start --yes %s", cause, sandbox->name);
}

/* --locked and --pull always ask for the Kits' very files, so a command with either does not go on with older ones. */
static int report_outdated(const struct sandbox *sandbox, const struct attach_mode *mode, bool is_news,
                           struct error *err)
{
    const char *what = json_get_str(sandbox->plan, "outdated");
    if (!what)
        return 0;
    const char *lock = sandbox->settings.locked.path;
    AUTO_FREE char *text = xasprintf("sandbox '%s' has its Kits' present permissions, but not the change to %s. That "
                                     "takes a fresh root: 'kitbox recreate %s%s%s'",
                                     sandbox->name, what, sandbox->name, lock ? " --locked " : "", lock ?: "");
    if (mode->locked || mode->pull == PULL_ALWAYS)
        return error_refuse(err, "%s", text);
    if (is_news || mode->reminds)
        notice("%s", text);
    return 0;
}

static int review(const struct sandbox *sandbox, const struct revision *revision, struct error *err)
{
    struct sandbox next = { sandbox->id, sandbox->name, revision->settings, revision->plan, sandbox->network };
    return revision->plan ? caps_review(&next, plan_in_full(sandbox->plan), err) : 0;
}

/* What is taken away goes before the question is put, and so whatever the answer is. */
static int settle(struct sandbox *sandbox, const struct attach_mode *mode, const struct revision *revision,
                  struct error *err)
{
    AUTO_JSON json_t *before = json_incref(plan_in_full(sandbox->plan));
    json_t *next = revision->plan ?: before;
    const char *revoked = NULL;
    int r = find_revoked(before, &revoked, err);
    if (r < 0)
        return r;
    AUTO_STRV struct strv setup = { 0 };
    if (revision->exposed)
        find_setup_changes(before, next, &setup);
    int needed = revision->plan || revoked ? approve_is_needed(next, before, sandbox->network, err) : 0;
    if (needed < 0)
        return needed;

    bool waits = (needed || setup.len > 0) && !mode->yes;
    if (waits && revoked)
        notice("the approval of %s has been revoked", revoked);
    if (waits)
        r = revoked ? withhold(sandbox, err) : narrow(sandbox, next, err);
    if (r < 0 || (waits && mode->rescue))
        return r;
    if (revision->plan || revoked)
        r = ask(sandbox, next, &setup, mode->yes, err);
    if (r < 0)
        return r;

    if (!waits)
        show_narrowing(sandbox, before, next);
    r = manage_revise(sandbox, next, &revision->settings, err);
    return r < 0 ? r : report_outdated(sandbox, mode, revision->plan != NULL, err);
}

static int follow(struct sandbox *sandbox, const struct attach_mode *mode, struct error *err)
{
    int r = sandbox_check_plan(sandbox, err);
    if (r < 0)
        return r;
    AUTO_ERROR struct error cause = { 0 };
    AUTO_REVISION struct revision revision = { 0 };
    struct pull_options pull = { .policy = mode->pull, .quiet = true, .yes = mode->yes };
    AUTO_SETTINGS struct settings settings = settings_copy(&sandbox->settings);
    if (mode->given)
        reuse_keep_limits(mode->given, &settings);
    struct sandbox asked = { sandbox->id, sandbox->name, settings, sandbox->plan, sandbox->network };
    r = revision_make(&asked, mode->locked, &pull, &revision, &cause);
    if (r == 0)
        r = review(sandbox, &revision, &cause);
    store_release();
    if (r == 0)
        return settle(sandbox, mode, &revision, err);
    if (!mode->locked && mode->pull == PULL_MISSING)
        return fail_closed(sandbox, mode, revision.unreadable, &cause, err);

    /* The fault may lie in this command's own options, and the sandbox loses nothing for that. */
    int plain = follow(sandbox, &(struct attach_mode){ 0 }, err);
    if (plain < 0)
        return plain;
    error_clear(err);
    *err = cause;
    cause = (struct error){ 0 };
    return r;
}

int attach_sandbox(struct sandbox *sandbox, const struct attach_mode *mode, struct error *err)
{
    int r = -EAGAIN;
    for (int attempt = 0; r == -EAGAIN && attempt < MAX_ATTEMPTS; attempt++)
        r = follow(sandbox, mode, err);
    if (r < 0)
        return r;
    int control = manage_attach(sandbox, mode->rescue, mode->deadline_ms, err);
    if (deadline_has_passed(mode->deadline_ms))
        return control;
    if (control >= 0 || !mode->rescue || control_is_running(sandbox) || json_object_get(sandbox->plan, "withheld"))
        return control;

    /* A hook or a mount that keeps the sandbox from starting must not keep the user from their work. */
    AUTO_ERROR struct error again = { 0 };
    if (withhold(sandbox, &again) < 0)
        return control;
    int bare = manage_attach(sandbox, true, mode->deadline_ms, &again);
    if (bare < 0)
        return control;
    notice("sandbox '%s' was started without its Kits' hooks and grants, after this failure: %s", sandbox->name,
           err->message);
    error_clear(err);
    return bare;
}

static int enforce_approval(const char *name, struct error *err)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    if (sandbox_load_even_damaged(name, &sandbox, &ignored) < 0 || !control_is_running(&sandbox))
        return 0;
    const char *revoked = NULL;
    int r = find_revoked(plan_in_full(sandbox.plan), &revoked, err);
    if (r < 0 || !revoked)
        return r;
    if (!sandbox_is_damaged(&sandbox))
        return withhold(&sandbox, err);
    /* Withholding rewrites the record, which would lose what could not be read. */
    notice(
        "stopping sandbox '%s', because its record cannot be read in full, and so it cannot give up the grants of %s "
        "while it runs",
        sandbox.name, revoked);
    return control_stop(&sandbox, err);
}

int attach_enforce_approvals(struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    int result = sandbox_list_names(&names, err);
    STRV_EACH(name, &names) {
        int r = enforce_approval(name, err);
        result = r < 0 ? r : result;
    }
    return result;
}
