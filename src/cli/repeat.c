#include "cli/repeat.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "build/git.h"
#include "caps/git_identity.h"
#include "caps/resources.h"
#include "caps/skills.h"
#include "caps/ssh_agent/ssh_agent.h"
#include "caps/table.h"
#include "cli/commands.h"
#include "cli/effect.h"
#include "cli/packages.h"
#include "compose/narrow.h"
#include "compose/plan.h"
#include "image/reference.h"
#include "image/store.h"
#include "image/template.h"
#include "planner/source.h"
#include "sandbox/revision.h"
#include "store/builtin.h"
#include "workspace/shared_sockets.h"
#include "workspace/workspace.h"

struct repeat {
    const struct args *args;
    const struct settings *given; /* the draft's */
    json_t *given_json, *stored_json;
    const struct sandbox *existing; /* with its plan in full */
    const char *setting;            /* the one that the option in question stores */
};

static json_t *given_value(const struct repeat *repeat)
{
    return json_object_get(repeat->given_json, repeat->setting);
}

static json_t *stored_value(const struct repeat *repeat)
{
    return json_object_get(repeat->stored_json, repeat->setting);
}

static bool is_equal(const struct repeat *repeat)
{
    return given_value(repeat) == stored_value(repeat) || json_equal(given_value(repeat), stored_value(repeat));
}

static bool never(UNUSED const struct repeat *repeat)
{
    return false;
}

static bool holds_all(const json_t *list, const json_t *items)
{
    JSON_EACH(item, items) {
        bool found = false;
        JSON_EACH(other, list)
            found |= json_equal(item, other);
        if (!found)
            return false;
    }
    return true;
}

/* `ports` and `recreate` add to these lists, and the command that made the sandbox stays good after that. */
static bool is_included(const struct repeat *repeat)
{
    return holds_all(stored_value(repeat), given_value(repeat));
}

static bool is_same_set(const struct repeat *repeat)
{
    return is_included(repeat) && holds_all(given_value(repeat), stored_value(repeat));
}

static bool has_sockets(const struct repeat *repeat)
{
    LIST_EACH(socket, &repeat->given->sockets)
        if (!shared_sockets_include(&repeat->existing->settings, socket))
            return false;
    return true;
}

static char *real_or_same(const char *path)
{
    return realpath(path, NULL) ?: xstrdup(path);
}

/* One spelling for all that name the same Kit or image. */
static char *canonical_reference(const char *ref)
{
    if (source_is_path(ref))
        return real_or_same(ref);
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_REFERENCE struct reference parsed = { 0 };
    if (streq(ref, "host") || builtin_exists(ref) || after_prefix(ref, GIT_PREFIX) ||
        reference_parse(ref, &parsed, &ignored) < 0)
        return xstrdup(ref);
    AUTO_FREE char *origin = parsed.layout ? real_or_same(parsed.layout) : reference_origin(&parsed);
    return xasprintf("%s %s", origin, reference_version(&parsed));
}

/* A pinned reference also names a Kit that the sandbox has at that digest. */
static bool names_kit(const char *ref, const json_t *kit)
{
    AUTO_FREE char *given = canonical_reference(ref), *stored = canonical_reference(json_get_text(kit, "ref"));
    AUTO_FREE char *pinned = xasprintf("%s %s", json_get_text(kit, "origin"), json_get_text(kit, "digest"));
    return streq(given, stored) || streq(given, pinned);
}

static bool has_same_mixins(const struct repeat *repeat)
{
    const json_t *plan = repeat->existing->plan;
    AUTO_JSON json_t *used = json_object();
    JSON_EACH(kit, json_object_get(plan, "kits")) {
        bool named = kit == plan_workload(plan);
        JSON_EACH(ref, given_value(repeat))
            if (names_kit(json_string_value(ref), kit)) {
                json_object_set(used, json_string_value(ref), ref);
                named = true;
            }
        if (!named)
            return is_equal(repeat);
    }
    return json_object_size(used) == json_array_size(given_value(repeat)) || is_equal(repeat);
}

/* Whether [KIT.]NAME, the part of `word` before its "=", is this Kit's arg. Returns 2 where it names the Kit. */
static int addresses(const char *word, const json_t *kit, const char *name)
{
    struct slice target = { word, strcspn(word, "=") };
    static const char *const keys[] = { "name", "ref", "origin" };
    TABLE_EACH(key, keys) {
        AUTO_FREE char *qualified = xasprintf("%s.%s", json_get_text(kit, *key), name);
        if (slice_is(target, qualified))
            return 2;
    }
    return slice_is(target, name);
}

/* Compares the values that the Kits would end up with, so that a default may be spelled out. */
static bool has_same_kit_args(const struct repeat *repeat)
{
    AUTO_JSON json_t *used = json_array();
    JSON_EACH(kit, json_object_get(repeat->existing->plan, "kits")) {
        JSON_EACH_KEY(name, value, json_object_get(kit, "args")) {
            const char *winner = NULL;
            int rank = 1;
            JSON_EACH(word, given_value(repeat)) {
                int its_rank = addresses(json_string_value(word), kit, name);
                if (its_rank > 0)
                    json_array_append(used, word);
                if (its_rank >= rank) {
                    winner = json_string_value(word);
                    rank = its_rank;
                }
            }
            const char *equals = winner ? strchr(winner, '=') : NULL;
            if (winner && !(equals && streq(equals + 1, json_string_value(value))))
                return false;
        }
    }
    json_array_extend(used, stored_value(repeat));
    return holds_all(used, given_value(repeat));
}

static bool has_same_build_args(const struct repeat *repeat)
{
    return revision_builds_alike(repeat->existing, given_value(repeat));
}

static bool has_same_isolation(const struct repeat *repeat)
{
    return streq(args_value(repeat->args, "isolation"), "auto") || is_equal(repeat);
}

static bool has_same_template(const struct repeat *repeat)
{
    const char *stored = json_string_value(stored_value(repeat));
    if (!stored)
        return false;
    AUTO_FREE char *a = canonical_reference(json_string_value(given_value(repeat))), *b = canonical_reference(stored);
    return streq(a, b);
}

static bool has_same_limit(const struct repeat *repeat)
{
    struct isolate_limits limits;
    resources_limits(repeat->existing, &limits);
    struct isolate_limit limit = streq(repeat->setting, "millicpus") ? limits.millicpus
                                 : streq(repeat->setting, "memory")  ? limits.memory_bytes
                                                                     : limits.processes;
    return is_equal(repeat) || limit.value == (uint64_t)json_integer_value(given_value(repeat));
}

static bool has_ssh_agent(const struct repeat *repeat)
{
    return plan_capability(repeat->existing->plan, SANDBOX_TYPE("ssh-agent@1"));
}

static bool asks_for_ssh_agent(const struct repeat *repeat)
{
    return effect_is_asked_for(repeat->existing->plan, SANDBOX_TYPE("ssh-agent@1"));
}

static bool has_same_ssh_agent(const struct repeat *repeat)
{
    const char *given = ssh_agent_socket(repeat->given), *stored = ssh_agent_socket(&repeat->existing->settings);
    if (!given || !stored || !has_ssh_agent(repeat))
        return is_equal(repeat) || (!given && !has_ssh_agent(repeat));
    AUTO_FREE char *a = real_or_same(given), *b = real_or_same(stored);
    return streq(a, b);
}

static bool has_same_skills(const struct repeat *repeat)
{
    const char *given = json_string_value(given_value(repeat));
    if (!plan_capability(repeat->existing->plan, SANDBOX_TYPE("agent-skills@1")) && !streq(given, "readwrite"))
        return true;
    return streq(given, json_string_value(stored_value(repeat)) ?: "readonly");
}

static bool has_same_identity(const struct repeat *repeat)
{
    bool has_one = git_identity_is_given(repeat->existing);
    return json_is_false(given_value(repeat)) ? !has_one : has_one && is_equal(repeat);
}

static bool has_same_packages(const struct repeat *repeat)
{
    return json_is_true(given_value(repeat)) == packages_are_wanted(repeat->existing);
}

/* A recipe would be built again on its base images as they are now, and a template would be fetched again. */
static bool can_pull_in_place(const struct repeat *repeat)
{
    if (!streq(args_value(repeat->args, "pull"), "always"))
        return true;
    JSON_EACH(kit, json_object_get(repeat->existing->plan, "kits"))
        if (json_object_get(kit, "template") || (json_object_get(kit, "built") && revision_is_authored(kit)))
            return false;
    return true;
}

static bool has_no_template(const struct repeat *repeat)
{
    return !repeat->existing->settings.template;
}

/* Those of run's options that are missing here hold for the one command, or are applied to the sandbox. */
static const struct {
    const char *option, *setting;
    bool (*agrees)(const struct repeat *repeat);
} options[] = {
    { "kit", "kits", has_same_mixins },
    { "kit-arg", "kitArgs", has_same_kit_args },
    { "build-arg", "buildArgs", has_same_build_args },
    { "verify-key", "signer", is_equal },
    { "verify-identity", "signer", is_equal },
    { "pull", NULL, can_pull_in_place },
    { "locked", NULL, has_no_template },
    { "isolation", "isolation", has_same_isolation },
    { "accel", "isolation", is_equal },
    { "accel", "emulated", is_equal },
    { "offline", "offline", is_equal },
    { "rm", NULL, never },
    { "template", "template", has_same_template },
    { "hide", "hide", is_included },
    { "clone", "clone", is_equal },
    { "publish", "ports", is_included },
    { "share-socket", "sockets", has_sockets },
    { "cpus", "millicpus", has_same_limit },
    { "memory", "memory", has_same_limit },
    { "pids-limit", "processes", has_same_limit },
    { "ssh-agent", "sshAgent", has_same_ssh_agent },
    { "ssh-key", "sshKeys", is_equal },
    { "ssh-confirm", "sshConfirm", is_equal },
    { "ssh-for", NULL, asks_for_ssh_agent },
    { "ssh-known-hosts", "sshKnownHosts", is_equal },
    { "skills", "skills", has_same_skills },
    { "skills-dir", "skillsDir", is_equal },
    { "git-identity", "gitIdentity", has_same_identity },
    { "allow-packages", "allowPackages", has_same_packages },
    { "no-allow-packages", "allowPackages", has_same_packages },
    { "reject-capability", "rejected", is_same_set },
};

/* `option` is the one that was given, or null for a change of `what`. */
static int refuse(const struct sandbox *sandbox, const char *what, const char *option, struct error *err)
{
    bool recreate_can = option ? command_find_option(command_recreate.options, slice_of(option), 0) != NULL
                               : !streq(what, "workspaces");
    const char *remedy = streq(option, "publish") ? "'kitbox ports', " : recreate_can ? "'kitbox recreate', " : "";
    return error_set(err, -EEXIST,
                     "sandbox '%s' exists already, and this run cannot change its %s%s; use %s'kitbox rm' or another "
                     "--name",
                     sandbox->name, what, option ?: "", remedy);
}

static bool has_same_workspaces(const struct repeat *repeat)
{
    return is_same_set(repeat) &&
           streq(workspaces_first(repeat->given) ?: "", workspaces_first(&repeat->existing->settings) ?: "");
}

/* With a workload and no workspace, `run` means the current folder. */
static int check_folder(const struct sandbox *existing, struct error *err)
{
    const char *first = workspaces_first(&existing->settings);
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    if (!first || (cwd && workspaces_hold(&existing->settings, cwd)))
        return 0;
    return error_set(err, -EEXIST,
                     "sandbox '%s' works in %s, not in this folder; name that folder as the workspace to go on there, "
                     "or choose another --name",
                     existing->name, first);
}

/* A start mounts whichever folder has a workspace's path, but a clone and a linked repository stay the old folder's. */
static int check_not_replaced(const struct sandbox *draft, const struct sandbox *existing, struct error *err)
{
    const char *first = workspaces_first(&existing->settings), *name = existing->name;
    const char *cloned = existing->settings.clone_origin;
    AUTO_FREE char *present = cloned ? workspace_identity(first) : NULL;
    if (cloned && !streq(cloned, present))
        return error_refuse(err,
                            "%s is no longer the folder that sandbox '%s' cloned; go on in that clone with 'kitbox run "
                            "%s', or choose another --name for the new folder",
                            first, name, name);
    LIST_EACH(given, &draft->settings.workspaces)
        LIST_EACH(stored, &existing->settings.workspaces) {
            const char *path = given->path, *repository = stored->repository;
            if (repository && streq(path, stored->path) && !streq(repository, given->repository))
                return error_refuse(err,
                                    "%s is no longer a worktree of %s, which sandbox '%s' shares; use 'kitbox rm' or "
                                    "another --name",
                                    path, repository, name);
        }
    return 0;
}

static int check_operands(const struct args *args, const struct sandbox *draft, const struct sandbox *existing,
                          struct error *err)
{
    const char *operand = args->operands.items[0];
    bool by_workload = names_kit(draft->settings.workload, plan_workload(existing->plan));
    bool by_name = streq(operand, existing->name) || streq(operand, existing->id);
    AUTO_FREE char *workload = xasprintf("workload, %s", existing->settings.workload);
    if (!by_name && !by_workload)
        return refuse(existing, workload, NULL, err);
    int r = by_workload || args->operands.len > 1 ? check_not_replaced(draft, existing, err) : 0;
    if (r < 0)
        return r;
    if (args->operands.len == 1 && !args_flag(args, "no-workspace"))
        return by_workload ? check_folder(existing, err) : 0;
    AUTO_JSON json_t *given = settings_encode(&draft->settings), *stored = settings_encode(&existing->settings);
    struct repeat repeat = { args, &draft->settings, given, stored, existing, "workspaces" };
    return has_same_workspaces(&repeat) ? 0 : refuse(existing, "workspaces", NULL, err);
}

/* A variable holds for the one command, but what a Kit has made of its old value stays. */
static int check_environment(const struct args *args, const struct sandbox *draft, const struct sandbox *existing,
                             struct error *err)
{
    int r = revision_depends_on(existing, draft->settings.env, err);
    if (r <= 0)
        return r;
    return refuse(existing, "Kits' settings, which refer to a variable of --",
                  args_flag(args, "env") ? "env" : "env-file", err);
}

static void say_if_template_changed(const struct sandbox *existing)
{
    const json_t *template = json_object_get(plan_workload(existing->plan), "template");
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_IMAGE struct image image = { 0 };
    if (template_resolve(json_get_text(template, "ref"), &(struct pull_options){ PULL_NEVER, true }, &image,
                         &ignored) == 0 &&
        !streq(image.digest, json_get_str(template, "digest")))
        notice("the template %s has changed since sandbox '%s' was made. That takes a fresh root: 'kitbox recreate %s'",
               json_get_text(template, "ref"), existing->name, existing->name);
}

int repeat_check(const struct args *args, const struct sandbox *draft, const struct sandbox *existing,
                 struct error *err)
{
    struct sandbox in_full = *existing;
    in_full.plan = plan_in_full(existing->plan);
    int r = sandbox_check_plan(existing, err);
    if (r == 0)
        r = check_operands(args, draft, &in_full, err);
    if (r < 0)
        return r;
    TABLE_EACH(row, options) {
        AUTO_JSON json_t *given = settings_encode(&draft->settings), *stored = settings_encode(&existing->settings);
        struct repeat repeat = { args, &draft->settings, given, stored, &in_full, row->setting };
        if (args_flag(args, row->option) && !row->agrees(&repeat))
            return refuse(existing, streq(row->option, "pull") ? "images with --" : "--", row->option, err);
    }
    if (args_flag(args, "template"))
        say_if_template_changed(&in_full);
    return check_environment(args, draft, &in_full, err);
}
