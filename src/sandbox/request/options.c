/*
 * The options of create, run and recreate, in the order of their help. caps/option.h explains a row. One without
 * `apply` is no setting: the operation reads its field, or the row that its comment names does.
 */
#include "sandbox/request/options.h"

#include "caps/sessions/verbs.h"
#include "caps/table.h"
#include "compose/plan.h"
#include "sandbox/packages/settle.h"
#include "sandbox/request/kits.h"
#include "sandbox/revision.h"
#include "workspace/hide.h"
#include "workspace/shared_sockets.h"
#include "workspace/workspace.h"

static bool has_no_template(UNUSED const struct option_use *use, UNUSED const struct settings *given,
                            const struct sandbox *existing)
{
    return !existing->settings.template;
}

/* A recipe would be built again on its base images as they are now, and a template would be fetched again. */
static bool can_pull_in_place(const struct option_use *use, UNUSED const struct settings *given,
                              const struct sandbox *existing)
{
    if (!streq(use->value, "always"))
        return true;
    JSON_EACH(kit, json_object_get(existing->plan, "kits"))
        if (json_object_get(kit, "template") || (json_object_get(kit, "built") && revision_is_authored(kit)))
            return false;
    return true;
}

static int reject_types(const struct option_use *use, struct settings *settings, struct error *err)
{
    return caps_reject(&use->values, settings, err);
}

static bool rejects_same_types(UNUSED const struct option_use *use, const struct settings *given,
                               const struct sandbox *existing)
{
    return option_same_items(&given->rejected, &existing->settings.rejected);
}

static int allow_packages(const struct option_use *use, struct settings *settings, struct error *err)
{
    if (use->request->no_allow_packages)
        return error_set(err, -EINVAL, "--allow-packages contradicts --no-allow-packages");
    if (settings->offline)
        return error_set(err, -EINVAL, "--allow-packages contradicts --offline");
    settings->allow_packages = (struct optional_flag){ true, true };
    return 0;
}

static int deny_packages(UNUSED const struct option_use *use, struct settings *settings, UNUSED struct error *err)
{
    settings->allow_packages = (struct optional_flag){ true, false };
    return 0;
}

static bool has_same_packages(UNUSED const struct option_use *use, const struct settings *given,
                              const struct sandbox *existing)
{
    return given->allow_packages.value == packages_are_wanted(existing);
}

/* Each recreate decides this anew. */
static int choose_install(const struct option_use *use, struct settings *settings, UNUSED struct error *err)
{
    settings->skip_install = use->request->no_install;
    return 0;
}

static int add_hidden(const struct option_use *use, struct settings *settings, struct error *err)
{
    STRV_EACH(glob, &use->values) {
        int r = hide_check_glob(glob, err);
        if (r < 0)
            return r;
        strv_add(&settings->hide, glob);
    }
    strv_sort_unique(&settings->hide);
    return 0;
}

/* A recreate adds to the list, and the command that made the sandbox stays good after that. */
static bool has_hidden(UNUSED const struct option_use *use, const struct settings *given,
                       const struct sandbox *existing)
{
    return option_list_includes(&existing->settings.hide, &given->hide);
}

static int add_sockets(const struct option_use *use, struct settings *settings, struct error *err)
{
    STRV_EACH(path, &use->values) {
        int r = shared_sockets_add(settings, path, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int remove_sockets(const struct option_use *use, struct settings *settings, struct error *err)
{
    STRV_EACH(path, &use->values) {
        int r = shared_sockets_remove(settings, path, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static bool has_sockets(UNUSED const struct option_use *use, const struct settings *given,
                        const struct sandbox *existing)
{
    LIST_EACH(socket, &given->sockets)
        if (!shared_sockets_include(&existing->settings, socket))
            return false;
    return true;
}

static int choose_isolation(const struct option_use *use, struct settings *settings, struct error *err)
{
    return isolate_choose(use->value ?: "auto", use->request->accel, &settings->isolation, err);
}

static bool has_same_isolation(const struct option_use *use, const struct settings *given,
                               const struct sandbox *existing)
{
    return streq(use->value, "auto") || given->isolation == existing->settings.isolation;
}

static int choose_accel(const struct option_use *use, struct settings *settings, UNUSED struct error *err)
{
    settings->emulated = streq(use->value, "tcg");
    return 0;
}

static bool has_same_accel(UNUSED const struct option_use *use, const struct settings *given,
                           const struct sandbox *existing)
{
    return given->isolation == existing->settings.isolation && given->emulated == existing->settings.emulated;
}

static int choose_clone(UNUSED const struct option_use *use, struct settings *settings, UNUSED struct error *err)
{
    settings->clone = true;
    settings->clone_origin = workspace_identity(workspaces_first(settings));
    return 0;
}

static bool has_clone(UNUSED const struct option_use *use, UNUSED const struct settings *given,
                      const struct sandbox *existing)
{
    return existing->settings.clone;
}

static int choose_private(const struct option_use *use, struct settings *settings, struct error *err)
{
    if (use->request->clone)
        return error_set(err, -EINVAL, "--private and --clone are two kinds of copy; choose one");
    if (use->request->remove)
        return error_set(err, -EINVAL, "--rm would remove the private copy before its work is applied; drop --rm");
    LIST_EACH(workspace, &settings->workspaces)
        settings->is_private = settings->is_private || !workspace->read_only;
    return 0;
}

static int check_private(UNUSED const struct option_use *use, const struct sandbox *draft, struct error *err)
{
    if (!draft->settings.is_private)
        return error_set(err, -EINVAL, "--private needs a workspace without :ro; name one");
    return 0;
}

static bool is_private(UNUSED const struct option_use *use, UNUSED const struct settings *given,
                       const struct sandbox *existing)
{
    return existing->settings.is_private;
}

static int drop_checkpoints(UNUSED const struct option_use *use, struct settings *settings, UNUSED struct error *err)
{
    settings->no_checkpoint = true;
    return 0;
}

static bool has_no_checkpoints(UNUSED const struct option_use *use, UNUSED const struct settings *given,
                               const struct sandbox *existing)
{
    return existing->settings.no_checkpoint;
}

static int drop_guard(UNUSED const struct option_use *use, struct settings *settings, UNUSED struct error *err)
{
    settings->no_guard = true;
    return 0;
}

static bool has_no_guard(UNUSED const struct option_use *use, UNUSED const struct settings *given,
                         const struct sandbox *existing)
{
    return existing->settings.no_guard;
}

static int choose_offline(UNUSED const struct option_use *use, struct settings *settings, UNUSED struct error *err)
{
    settings->offline = true;
    return 0;
}

static bool is_offline(UNUSED const struct option_use *use, UNUSED const struct settings *given,
                       const struct sandbox *existing)
{
    return existing->settings.offline;
}

static bool has_no_workspace(UNUSED const struct option_use *use, UNUSED const struct settings *given,
                             const struct sandbox *existing)
{
    return existing->settings.workspaces.len == 0;
}

static int make_ephemeral(const struct option_use *use, struct settings *settings, UNUSED struct error *err)
{
    settings->ephemeral = true;
    settings->ends_with_command = !use->request->detach;
    settings->anonymous = !use->request->name;
    return 0;
}

static bool never_agrees(UNUSED const struct option_use *use, UNUSED const struct settings *given,
                         UNUSED const struct sandbox *existing)
{
    return false;
}

static void warn_of_long_running(UNUSED const struct option_use *use, const struct sandbox *draft)
{
    if (plan_capability(draft->plan, SANDBOX_TYPE("long-running@1")))
        notice("warning: in spite of --auto-stop the sandbox stays up, because a Kit has long-running@1");
}

/* A verb that the workload has with or without a terminal is left for the launch to judge. */
static int check_verb(const struct option_use *use, const struct sandbox *draft, struct error *err)
{
    struct invocation invocation = { 0 };
    int r = options_invocation(use->request, &invocation, err);
    if (r < 0)
        return r;
    AUTO_STRV struct strv unused = { 0 };
    AUTO_ERROR struct error on_terminal = { 0 };
    invocation = (struct invocation){ invocation.verb, "", .terminal = true };
    if (verbs_command(draft->plan, &invocation, &use->request->args, &unused, &on_terminal) == 0)
        return 0;
    invocation.terminal = false;
    return verbs_command(draft->plan, &invocation, &use->request->args, &unused, err);
}

int options_invocation(const struct sandbox_request *request, struct invocation *ret, struct error *err)
{
    const struct {
        const char *name;
        bool is_given;
        struct invocation invocation;
    } verbs[] = {
        { "prompt", request->prompt, { VERB_PROMPT, request->prompt } },
        { "resume", request->resume, { VERB_RESUME, request->resume } },
        { "continue", request->continue_latest, { VERB_CONTINUE, "" } },
        { "pick", request->pick, { VERB_PICK, "" } },
    };
    const char *chosen = NULL;
    *ret = (struct invocation){ .verb = VERB_NEW };
    TABLE_EACH(verb, verbs) {
        if (!verb->is_given)
            continue;
        if (chosen)
            return error_set(err, -EINVAL, "--%s and --%s cannot be combined; give the agent's own options after '--'",
                             chosen, verb->name);
        chosen = verb->name;
        *ret = verb->invocation;
    }
    return 0;
}

#define FIELD(member) .field = OPTION_FIELD(struct sandbox_request, member)

const struct option sandbox_options[] = {
    { "name", 0, "NAME", "Name the sandbox; the default is WORKLOAD-FOLDER", FIELD(name), .operations = FOR_NEW,
      .reuse = REUSE_ONE_COMMAND },
    { "kit", 0, "REF", "Add a mixin; repeatable, in any order", FIELD(kits), .operations = FOR_ALL, .apply = kits_add,
      .revise = kits_revise, .applies_always = true, .applies_first = true, .reuse = REUSE_MUST_AGREE,
      .agrees = kits_agree },
    { "kit-arg", 0, "[KIT.]NAME=VALUE", "Give a Kit's arg a value; repeatable", FIELD(kit_args), .operations = FOR_ALL,
      .apply = kits_add_args, .reuse = REUSE_MUST_AGREE, .agrees = kits_args_agree },
    { "", .include = build_arg_options, .operations = FOR_ALL },
    { "", .include = signer_options, FIELD(signer), .operations = FOR_ALL },
    { "yes", 'y', NULL, "Approve the permissions and recipes shown", FIELD(yes), .operations = FOR_ALL,
      .reuse = REUSE_ONE_COMMAND },
    { "locked", 0, "FILE", "Use exactly the digests and permissions in a lock file", .is_path = true, FIELD(locked),
      .operations = FOR_ALL, .reuse = REUSE_APPLIED, .agrees = has_no_template },
    { "pull", 0, "WHEN", "Ask the registry: always, missing (the default) or never", .alias = "pull-template",
      FIELD(pull), .operations = FOR_ALL, .reuse = REUSE_ONE_COMMAND, .agrees = can_pull_in_place,
      .changes = "images" },
    { "", .includes_types = true, .section = SECTION_SKILLS },
    { "reject-capability", 0, "TYPE", "Turn down every request of this type; repeatable; none clears the list",
      FIELD(rejected), .operations = FOR_ALL, .apply = reject_types, .reuse = REUSE_MUST_AGREE,
      .agrees = rejects_same_types },
    { "", .includes_types = true, .section = SECTION_IDENTITY },
    { "allow-packages", 0, NULL, "Allow the hosts that the image's package managers name; on for built-in agents",
      FIELD(allow_packages), .operations = FOR_ALL, .apply = allow_packages, .reuse = REUSE_MUST_AGREE,
      .agrees = has_same_packages },
    { "no-allow-packages", 0, NULL, "Keep those hosts closed", FIELD(no_allow_packages), .operations = FOR_ALL,
      .apply = deny_packages, .reuse = REUSE_MUST_AGREE, .agrees = has_same_packages },
    { "quiet", 'q', NULL, "Show no progress and no notes", FIELD(quiet), .operations = FOR_ALL,
      .reuse = REUSE_ONE_COMMAND },
    { "", .include = environment_options, FIELD(env), .operations = FOR_NEW },

    /* The row of --kit reads these two. */
    { "without", 0, "REF", "Drop a mixin; repeatable", FIELD(without_kits), .operations = FOR_RECREATE },
    { "without-arg", 0, "[KIT.]NAME", "Forget the value given to an arg; repeatable", FIELD(without_args),
      .operations = FOR_RECREATE },

    { "template", 't', "IMAGE", "Take the root filesystem from this template or image", FIELD(template),
      .operations = FOR_ALL, .apply = kits_choose_template, .revise = kits_revise_template, .applies_always = true,
      .reuse = REUSE_MUST_AGREE, .agrees = kits_template_agrees },
    /* The row of --template reads this one. */
    { "without-template", 0, NULL, "Go back to the workload's own root filesystem", FIELD(without_template),
      .operations = FOR_RECREATE },

    { "force", 'f', NULL, "Discard the work that a clone has in the root, such as a worktree in /tmp", FIELD(force),
      .operations = FOR_RECREATE },
    { "no-install", 0, NULL, "Run no install hooks on the fresh root filesystem", FIELD(no_install),
      .operations = FOR_RECREATE, .apply = choose_install, .applies_always = true },
    /* Recreate has other words for --hide than the row below has, and another place in its help. */
    { "hide", 0, "GLOB", "Hide the workspaces' files that match, too; repeatable", FIELD(hide),
      .operations = FOR_RECREATE, .apply = add_hidden },

    { "", .includes_types = true, .section = SECTION_PORTS },
    { "share-socket", 0, "PATH", "Let the sandbox reach this Unix socket of the host's; repeatable", .is_path = true,
      FIELD(sockets), .operations = FOR_ALL, .apply = add_sockets, .reuse = REUSE_MUST_AGREE, .agrees = has_sockets },
    { "without-socket", 0, "PATH", "Stop sharing this socket; repeatable", FIELD(without_sockets),
      .operations = FOR_RECREATE, .apply = remove_sockets, .applies_first = true },
    { "", .includes_types = true, .section = SECTION_HOST },

    { "isolation", 0, "KIND", "auto (the default), vm or ns", FIELD(isolation), .operations = FOR_NEW,
      .apply = choose_isolation, .applies_always = true, .applies_first = true, .reuse = REUSE_MUST_AGREE,
      .agrees = has_same_isolation },
    { "accel", 0, "KIND", "What runs a vm: kvm (the default), or tcg for slow software emulation", FIELD(accel),
      .operations = FOR_NEW, .apply = choose_accel, .reuse = REUSE_MUST_AGREE, .agrees = has_same_accel },
    { "hide", 0, "GLOB", "Make the workspaces' files that match look empty; repeatable", FIELD(hide),
      .operations = FOR_NEW, .apply = add_hidden, .reuse = REUSE_MUST_AGREE, .agrees = has_hidden },
    { "private", 0, NULL, "Work on a private copy of each writable workspace; see 'kitbox apply'", FIELD(is_private),
      .operations = FOR_NEW, .apply = choose_private, .check_effect = check_private, .reuse = REUSE_MUST_AGREE,
      .agrees = is_private },
    { "no-checkpoint", 0, NULL, "Take no checkpoints of the workspaces, so that 'kitbox undo' has none",
      FIELD(no_checkpoint), .operations = FOR_ALL, .apply = drop_checkpoints, .reuse = REUSE_MUST_AGREE,
      .agrees = has_no_checkpoints },
    { "no-guard", 0, NULL, "Use no FUSE guard, so the sandbox can change your git's settings and hooks",
      FIELD(no_guard), .operations = FOR_ALL, .apply = drop_guard, .reuse = REUSE_MUST_AGREE, .agrees = has_no_guard },
    { "clone", 0, NULL, "Work on a private git clone of the first workspace; see 'kitbox fetch'", FIELD(clone),
      .operations = FOR_NEW, .apply = choose_clone, .reuse = REUSE_MUST_AGREE, .agrees = has_clone },
    { "expose-home", 0, NULL, "Consent to a workspace that holds your home folder, such as ~ or /", FIELD(expose_home),
      .operations = FOR_NEW, .reuse = REUSE_ONE_COMMAND },
    { "offline", 0, NULL, "Make nothing reachable, whatever the Kits ask for", FIELD(offline), .operations = FOR_NEW,
      .apply = choose_offline, .applies_first = true, .reuse = REUSE_MUST_AGREE, .agrees = is_offline },
    { "", .include = network_rule_options, FIELD(network), .operations = FOR_NEW },

    { "no-workspace", 0, NULL, "Share no folder, not even the current one", FIELD(no_workspace), .operations = FOR_RUN,
      .reuse = REUSE_MUST_AGREE, .agrees = has_no_workspace },
    { "rm", 0, NULL, "Use a new sandbox, and remove it when the command ends", FIELD(remove), .operations = FOR_RUN,
      .apply = make_ephemeral, .reuse = REUSE_MUST_AGREE, .agrees = never_agrees },
    { "detach", 'd', NULL, "Run in the background, and keep the sandbox running", FIELD(detach), .operations = FOR_RUN,
      .reuse = REUSE_APPLIED },
    { "timeout", 0, "DURATION", "End the workload after this time, such as 90s or 2h, with status 124", FIELD(timeout),
      .operations = FOR_RUN, .reuse = REUSE_ONE_COMMAND },
    { "detach-keys", 0, "KEYS", "The keys that leave it running, in place of ctrl-p,ctrl-q", FIELD(detach_keys),
      .operations = FOR_RUN, .reuse = REUSE_ONE_COMMAND },
    { "auto-stop", 0, NULL, "Let the sandbox stop when idle in spite of -d, this one or an earlier one",
      FIELD(auto_stop), .operations = FOR_RUN, .warn = warn_of_long_running, .reuse = REUSE_APPLIED },
    { "prompt", 0, "TEXT", "Start a session of the agent with this prompt", FIELD(prompt), .operations = FOR_RUN,
      .check_effect = check_verb, .reuse = REUSE_ONE_COMMAND },
    { "resume", 0, "ID", "Reopen a session that 'kitbox sessions' lists", FIELD(resume), .operations = FOR_RUN,
      .check_effect = check_verb, .reuse = REUSE_ONE_COMMAND },
    { "continue", 0, NULL, "Reopen the latest session", FIELD(continue_latest), .operations = FOR_RUN,
      .check_effect = check_verb, .reuse = REUSE_ONE_COMMAND },
    { "pick", 0, NULL, "Open the agent's own session picker", FIELD(pick), .operations = FOR_RUN,
      .check_effect = check_verb, .reuse = REUSE_ONE_COMMAND },
    { "headless", 0, NULL, "Give the workload no terminal, even on one", FIELD(headless), .operations = FOR_RUN,
      .reuse = REUSE_ONE_COMMAND },
    { "tty", 0, NULL, "Give the workload a terminal, even without one", FIELD(tty), .operations = FOR_RUN,
      .reuse = REUSE_ONE_COMMAND },
    { 0 },
};
