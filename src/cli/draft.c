#include "cli/draft.h"

#include <time.h>

#include "base/alloc.h"
#include "base/text.h"
#include "caps/git_identity.h"
#include "caps/skills.h"
#include "caps/storage.h"
#include "caps/table.h"
#include "cli/effect.h"
#include "cli/environment.h"
#include "cli/kit/options.h"
#include "cli/network/edit.h"
#include "cli/packages.h"
#include "cli/provisions.h"
#include "compose/plan.h"
#include "image/store.h"
#include "kit/capability.h"
#include "planner/planner.h"
#include "planner/source.h"
#include "sandbox/clone/make.h"
#include "sandbox/create/approve.h"
#include "sandbox/create/naming.h"
#include "sandbox/layout.h"
#include "sandbox/manage.h"
#include "sandbox/names.h"
#include "sandbox/report/notes.h"
#include "sandbox/report/warnings.h"
#include "sandbox/revision.h"
#include "workspace/exposure.h"
#include "workspace/hide.h"
#include "workspace/workspace.h"

const struct cli_option draft_plan_options[] = {
    { "kit", 0, "REF", "Add a mixin; repeatable, in any order" },
    { "kit-arg", 0, "[KIT.]NAME=VALUE", "Give a Kit's arg a value; repeatable" },
    { "", .include = build_arg_options },
    { "", .include = signer_options },
    { "yes", 'y', NULL, "Approve the permissions and recipes shown" },
    { "locked", 0, "FILE", "Use exactly the digests and permissions in a lock file", .is_path = true },
    { "pull", 0, "WHEN", "Ask the registry: always, missing (the default) or never", .alias = "pull-template" },
    { "skills", 0, "ACCESS", "The most that Kits may do with your skills: off, readonly (the default) or readwrite" },
    { "skills-dir", 0, "DIR", "Share the skills in this folder, not those in 'kitbox skills'" },
    { "reject-capability", 0, "TYPE", "Turn down every request of this type; repeatable; none clears the list" },
    { "git-identity", 0, "'NAME <EMAIL>'", "Commit under this identity; off withholds the host's from Kits that ask" },
    { "allow-packages", 0, NULL, "Allow the hosts that the image's package managers name; on for built-in agents" },
    { "no-allow-packages", 0, NULL, "Keep those hosts closed" },
    { "quiet", 'q', NULL, "Show no progress and no notes" },
    { 0 },
};

const struct cli_option draft_create_options[] = {
    { "name", 0, "NAME", "Name the sandbox; the default is WORKLOAD-FOLDER" },
    { "", .include = draft_plan_options },
    { "", .include = environment_options },
    { "template", 't', "IMAGE", "Take the root filesystem from this template or image" },
    { "", .include = provision_options },
    { "isolation", 0, "KIND", "auto (the default), vm or ns" },
    { "accel", 0, "KIND", "What runs a vm: kvm (the default), or tcg for slow software emulation" },
    { "hide", 0, "GLOB", "Make the workspaces' files that match look empty; repeatable" },
    { "clone", 0, NULL, "Work on a private git clone of the first workspace; see 'kitbox fetch'" },
    { "expose-home", 0, NULL, "Consent to a workspace that holds your home folder, such as ~ or /" },
    { "offline", 0, NULL, "Make nothing reachable, whatever the Kits ask for" },
    { "", .include = network_rule_options },
    { 0 },
};

char *draft_reference(const char *reference)
{
    const char *layout = after_prefix(reference, "oci:");
    if (layout ? layout[0] == '/' : reference[0] == '/' || !source_is_path(reference))
        return xstrdup(reference);
    /* A link that a sandbox could have made stays in the path, for the planner to refuse. */
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_FREE char *real = layout || exposure_check_path(reference, &ignored) < 0 ? NULL : realpath(reference, NULL);
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    if (real)
        return take_ptr(&real);
    return xasprintf("%s%s/%s", layout ? "oci:" : "", cwd ?: ".", layout ?: reference);
}

int draft_add_hidden(const struct args *args, struct settings *settings, struct error *err)
{
    args_values(args, "hide", &settings->hide);
    STRV_EACH(glob, &settings->hide) {
        int r = hide_check_glob(glob, err);
        if (r < 0)
            return r;
    }
    strv_sort_unique(&settings->hide);
    return 0;
}

/* Build args and the signer stay with the sandbox, so that a recreate builds and verifies as its create did. */
static int choose_sources(const struct args *args, struct settings *settings, struct error *err)
{
    AUTO_JSON json_t *signer = NULL;
    settings->build_args = settings->build_args ?: json_object();
    int r = args_assignments(args, "build-arg", settings->build_args, err) ?: signer_from_args(args, &signer, err);
    if (signer) {
        json_decref(settings->signer);
        settings->signer = take_ptr(&signer);
    }
    return r;
}

int draft_store_plan_options(const struct args *args, struct settings *settings, struct error *err)
{
    const char *skills = args_value(args, "skills"), *identity = args_value(args, "git-identity");
    AUTO_STRV struct strv rejected = { 0 };
    args_values(args, "reject-capability", &rejected);
    int r = packages_from_args(args, settings, err) ?: choose_sources(args, settings, err);
    if (r >= 0 && skills)
        r = skills_choose(skills, settings, err);
    if (r >= 0 && args_flag(args, "skills-dir"))
        r = skills_choose_store(args_value(args, "skills-dir"), settings, err);
    if (r >= 0 && rejected.len > 0)
        r = caps_reject(&rejected, settings, err);
    return r < 0 || !identity ? r : git_identity_choose(identity, settings, err);
}

int draft_from_args(const struct args *args, const char *workload, const struct strv *workspaces, struct sandbox *draft,
                    struct error *err)
{
    struct settings *settings = &draft->settings;
    int r = workspaces_parse(workspaces, args_flag(args, "expose-home"), settings, err);
    if (r >= 0)
        r = isolate_choose(args_value(args, "isolation") ?: "auto", args_value(args, "accel"), &settings->isolation,
                           err);
    if (r < 0)
        return r;

    draft->id = text_random_hex(16);
    warnings_follow(draft->id);
    draft->network = json_object();
    settings->workload = draft_reference(workload);
    if (!text_is_utf8(slice_of(settings->workload)))
        return error_set(err, -EINVAL, "the path of %s is not UTF-8; rename it", settings->workload);
    settings->agent = naming_agent(settings->workload);
    AUTO_STRV struct strv mixins = { 0 };
    args_values(args, "kit", &mixins);
    STRV_EACH(mixin, &mixins)
        strv_add_owned(&settings->kits, draft_reference(mixin));
    strv_sort_unique(&settings->kits);
    args_values(args, "kit-arg", &settings->kit_args);
    settings->env = json_object();
    settings->offline = args_flag(args, "offline");
    settings->ephemeral = args_flag(args, "rm");
    settings->ends_with_command = settings->ephemeral && !args_flag(args, "detach");
    settings->created = text_utc(time(NULL));
    settings->generation = 1;
    settings->emulated = streq(args_value(args, "accel"), "tcg");
    if (args_flag(args, "template"))
        settings->template = draft_reference(args_value(args, "template"));
    settings->clone = args_flag(args, "clone");
    if (settings->clone)
        settings->clone_origin = workspace_identity(workspaces_first(settings));
    r = draft_add_hidden(args, &draft->settings, err);
    if (r >= 0)
        r = provisions_from_args(args, &draft->settings, err);
    if (r >= 0)
        r = draft_store_plan_options(args, &draft->settings, err);
    if (args_flag(args, "rm") && !args_flag(args, "name"))
        settings->anonymous = true;
    return r < 0 ? r : naming_choose(args_value(args, "name"), draft, err);
}

int draft_read_environment(const struct args *args, const struct settings *settings, struct sandbox *draft,
                           struct error *err)
{
    json_t *env = NULL;
    AUTO_STRV struct strv assignments = { 0 };
    args_values(args, "env", &assignments);
    STRV_EACH(assignment, &assignments)
        strv_add_owned(&draft->settings.typed_env, xstrndup(assignment, strcspn(assignment, "=")));
    int r = environment_from_args(args, settings, &env, err);
    return r < 0 ? r : json_object_update_new(draft->settings.env, env);
}

static int make_plan(const struct args *args, const struct pull_options *pull, const json_t *unmet_skills,
                     struct sandbox *draft, struct error *err)
{
    const struct settings *settings = &draft->settings;
    struct plan_request request = {
        .workload = settings->workload,
        .template = settings->template,
        .kits = settings->kits,
        .kit_args = settings->kit_args,
        .env = settings->env,
        .locked = args_value(args, "locked"),
        .pull = *pull,
        .name = draft->name,
        .id = draft->id,

        .workspace = workspace_target(workspaces_first(settings)),
        .settings = settings,
        .unmet_skills = unmet_skills,
    };
    return planner_make(&request, &draft->plan, err);
}

/* Whether a bundled skill fits shows only in the layers. If one does not, selection is made again without it. */
static int settle_plan(const struct args *args, const struct pull_options *pull, const json_t *previous,
                       struct sandbox *draft, struct error *err)
{
    AUTO_JSON json_t *unmet = json_object();
    size_t known;
    int r;
    do {
        known = json_object_size(unmet);
        json_decref(take_ptr(&draft->plan));
        r = make_plan(args, pull, unmet, draft, err);
        if (r >= 0)
            r = build_args_check_used(pull->unused_args, err);
        if (r >= 0 && known == 0)
            r = effect_check(args, previous, draft, err);
        if (r >= 0)
            r = network_edit_draft(args, draft, known == 0 && !pull->quiet, err);
        if (r >= 0)
            r = caps_review(draft, previous, err);
        if (r >= 0 && known == 0)
            r = layout_review(draft, err);
        if (r >= 0)
            r = approve_plan(draft->plan, previous, draft->network, args_flag(args, "yes"), err);
        if (r >= 0)
            r = layout_prepare(draft, pull, unmet, err);
    } while (r >= 0 && json_object_size(unmet) > known);
    return r;
}

static bool yields_to(const char *type, const char *other)
{
    const struct capability_type *known = capability_find(other);
    return known && streq(known->rival, type);
}

/* Whether the Kit asked for the same thing in another version too, and got that. */
static bool has_stand_in(const json_t *plan, const json_t *skipped)
{
    const char *type = json_get_text(skipped, "type");
    JSON_EACH(item, json_object_get(plan, "selection")) {
        if (!json_get_bool(item, "selected") || !streq(json_get_str(item, "kit"), json_get_str(skipped, "kit")))
            continue;
        JSON_EACH(member, json_object_get(item, "members"))
            if (yields_to(type, json_get_text(member, "type")) || yields_to(json_get_text(member, "type"), type))
                return true;
    }
    return false;
}

/* Two Kits may have one name. */
static const char *origin_of_kit(const json_t *plan, const char *name)
{
    JSON_EACH(kit, json_object_get(plan, "kits"))
        if (streq(json_get_str(kit, "name"), name))
            return json_get_text(kit, "origin");
    return name;
}

static void report_skipped(const json_t *plan)
{
    JSON_EACH(skipped, json_object_get(plan, "skipped")) {
        const char *type = json_get_text(skipped, "type"), *kit = json_get_text(skipped, "kit");
        const char *reason = json_get_text(skipped, "reason");
        /* A Kit may have several requests of one type skipped, each for its own reason. */
        AUTO_FREE char *subject = xasprintf("skipped %s %s %s", origin_of_kit(plan, kit), type, reason);
        if (!has_stand_in(plan, skipped))
            note_once(subject, "skipped the optional %s of %s: %s", type, kit, reason);
    }
}

/* A lock file is named anew at each recreate, which is how a sandbox is freed from one. */
static int choose_lock(const struct args *args, struct sandbox *draft, struct error *err)
{
    if (!args_flag(args, "locked")) {
        if (draft->settings.locked.lock)
            notice("without --locked, sandbox '%s' follows its lock file no longer", draft->name);
        json_decref(take_ptr(&draft->settings.locked.lock));
        text_replace(&draft->settings.locked.path, NULL);
        return 0;
    }
    return revision_read_lock(args_value(args, "locked"), &draft->settings.locked, err);
}

int draft_complete(const struct args *args, const json_t *previous, struct sandbox *draft, struct error *err)
{
    if (args_flag(args, "hide") && !workspaces_first(&draft->settings))
        return error_set(err, -EINVAL, "--hide has nothing to hide without a workspace; name one");
    struct pull_options pull;
    AUTO_JSON json_t *unused_args = json_object();
    int r = kit_pull_from_args(args, &pull, err);
    pull.unused_args = unused_args;
    pull.build_args = draft->settings.build_args;
    pull.signer = draft->settings.signer;
    pull.yes = args_flag(args, "yes");
    pull.settings = &draft->settings;
    if (r >= 0)
        r = args_assignments(args, "build-arg", unused_args, err);
    if (r >= 0)
        r = choose_lock(args, draft, err);
    if (r >= 0)
        r = settle_plan(args, &pull, previous, draft, err);
    if (r >= 0)
        r = packages_settle(args, previous, draft, err);
    if (r >= 0)
        r = exposure_record(&draft->settings, err);
    if (r < 0)
        return r;
    if (!pull.quiet)
        report_skipped(draft->plan);
    return caps_pin(draft, err);
}

/* Whoever has been getting a VM without asking for one must hear when that ends. */
static void announce_isolation(const struct args *args, const struct sandbox *sandbox)
{
    bool automatic = streq(args_value(args, "isolation") ?: "auto", "auto");
    const char *subject = automatic ? "automatic isolation" : "chosen isolation";
    if (sandbox->settings.isolation == ISOLATION_NS)
        note_once(subject, "the sandbox is isolated by namespaces, so it shares this host's kernel");
    else if (automatic && !args_flag(args, "accel"))
        note_withdraw(subject);
}

static void announce(const struct args *args, const struct sandbox *sandbox)
{
    announce_isolation(args, sandbox);
    LIST_EACH(workspace, &sandbox->settings.workspaces) {
        const char *path = workspace->path, *repository = workspace->repository;
        if (repository && !settings_clone_workspace(&sandbox->settings, workspace_index))
            note_once(path, "%s is a linked worktree, so its repository %s is shared too", path, repository);
    }
    if (settings_have_one_user(&sandbox->settings))
        note_once("users", "with no subuid range the sandbox has one user, so sudo does not work; 'kitbox doctor' has "
                           "the remedy");
    else
        note_withdraw("users");
}

int draft_create(const struct args *args, struct sandbox *draft, struct error *err)
{
    int r = clone_check_request(&draft->settings, err);
    if (r >= 0 && args_flag(args, "name"))
        r = names_confirm(draft, args_flag(args, "yes"), err);
    if (r >= 0)
        r = draft_complete(args, NULL, draft, err);
    int control = r < 0 ? r : manage_create(draft, err);
    store_release();
    if (control >= 0)
        clone_check_out_lfs(draft);
    if (control >= 0 && !args_flag(args, "quiet"))
        announce(args, draft);
    warnings_show_new();
    return control;
}
