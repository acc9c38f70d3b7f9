#include "cli/effect.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "caps/resources.h"
#include "caps/sessions/verbs.h"
#include "compose/plan.h"
#include "image/manifest.h"
#include "sandbox/create/approve.h"
#include "sandbox/revision.h"
#include "workspace/workspace.h"

#define SSH_AGENT SANDBOX_TYPE("ssh-agent@1")
#define READ_ONLY_USR "with the host workload /usr is the host's own, and read-only; use an image, or another path"
#define SKILLS SANDBOX_TYPE("agent-skills@1")

bool effect_is_asked_for(const json_t *plan, const char *type)
{
    JSON_EACH(skipped, json_object_get(plan, "skipped"))
        if (streq(json_get_str(skipped, "type"), type))
            return true;
    return plan_capability(plan, type);
}

static int refuse_unasked(const char *option, const char *type, struct error *err)
{
    return error_refuse(err, "--%s has no effect, because no Kit asks for %s; add one that does with --kit, or drop it",
                        option, after_prefix(type, SANDBOX_TYPE("")));
}

static int check_ssh(const struct args *args, const json_t *plan, struct error *err)
{
    static const char *const bounds[] = { "ssh-key", "ssh-confirm", "ssh-for", "ssh-known-hosts" };
    if (effect_is_asked_for(plan, SSH_AGENT))
        return 0;
    if (!streq(args_value(args, "ssh-agent") ?: "none", "none"))
        return refuse_unasked("ssh-agent", SSH_AGENT, err);
    TABLE_EACH(option, bounds)
        if (args_flag(args, *option))
            return refuse_unasked(*option, SSH_AGENT, err);
    return 0;
}

static void check_known_hosts(const struct args *args, const json_t *plan)
{
    JSON_EACH(request, json_object_get(plan, "capabilities"))
        if (json_object_get(json_object_get(request, "config"), "authenticate"))
            return;
    if (args_flag(args, "ssh-known-hosts") && plan_capability(plan, SSH_AGENT))
        notice("warning: --ssh-known-hosts bounds nothing, because no Kit names the servers that it logs in to");
}

static bool writes_skills(const json_t *plan)
{
    JSON_EACH(request, json_object_get(plan, "capabilities"))
        if (streq(json_get_str(request, "type"), SKILLS) &&
            streq(json_get_str(json_object_get(request, "config"), "mode"), "readwrite"))
            return true;
    return false;
}

/* "off" and "readonly" are limits, which hold with any Kits. */
static int check_skills(const struct args *args, const struct sandbox *draft, struct error *err)
{
    bool writable = streq(args_value(args, "skills"), "readwrite"), has_store = args_flag(args, "skills-dir");
    if (has_store && draft->settings.skills == SKILLS_OFF)
        return error_refuse(err, "--skills-dir has no effect with --skills off; drop it, or add --skills readonly");
    if ((writable || has_store) && !effect_is_asked_for(draft->plan, SKILLS))
        return refuse_unasked(writable ? "skills readwrite" : "skills-dir", SKILLS, err);
    if (writable && plan_capability(draft->plan, SKILLS) && !writes_skills(draft->plan))
        notice("the skills stay read-only in spite of --skills readwrite, because no Kit asks to change them; add one "
               "whose agent-skills@1 has 'mode: readwrite'");
    return 0;
}

static bool is_set(const json_t *kit)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_IMAGE struct image image = { 0 };
    if (!json_get_str(kit, "built") || image_load_stored(json_get_text(kit, "built"), &image, &ignored) < 0)
        return false;
    AUTO_JSON json_t *descriptor = json_loads(json_get_text(image.annotations, DESCRIPTOR_ANNOTATION), 0, NULL);
    return json_array_size(json_object_get(descriptor, "kits")) > 0;
}

static int check_signer(const struct args *args, const json_t *plan, struct error *err)
{
    if (!args_flag(args, "verify-key") && !args_flag(args, "verify-identity"))
        return 0;
    JSON_EACH(kit, json_object_get(plan, "kits"))
        if (!revision_is_authored(kit) || is_set(kit))
            return 0;
    return error_refuse(err,
                        "--%s would verify nothing: it covers Kits from a registry, and not folders, built-in Kits, "
                        "base images or templates; drop it, or use a signed Kit",
                        args_flag(args, "verify-key") ? "verify-key" : "verify-identity");
}

/* A verb that the workload has with or without a terminal is left for the launch to judge. */
static int check_verbs(const struct args *args, const json_t *plan, struct error *err)
{
    static const struct {
        const char *option;
        enum verb verb;
    } options[] = {
        { "prompt", VERB_PROMPT }, { "resume", VERB_RESUME }, { "continue", VERB_CONTINUE }, { "pick", VERB_PICK }
    };
    TABLE_EACH(row, options) {
        AUTO_STRV struct strv unused = { 0 };
        AUTO_ERROR struct error on_terminal = { 0 };
        struct invocation invocation = { row->verb, "", .terminal = true };
        if (!args_flag(args, row->option) || verbs_command(plan, &invocation, &args->rest, &unused, &on_terminal) == 0)
            continue;
        invocation.terminal = false;
        return verbs_command(plan, &invocation, &args->rest, &unused, err);
    }
    return 0;
}

/* With the host workload, /usr is read-only. What a mixin's layers add there shows only once they are unpacked. */
static bool is_missing_for_good(const struct sandbox *draft, const char *path)
{
    JSON_EACH(kit, json_object_get(draft->plan, "kits"))
        if (json_array_size(json_object_get(kit, "layers")) > 0)
            return false;
    return json_get_bool(plan_workload(draft->plan), "host") && path_is_within(path, "/usr") &&
           !workspaces_hold_inside(draft, path) && access(path, F_OK) < 0;
}

static bool lies_below_any(const char *path, const struct strv *folders)
{
    STRV_EACH(folder, folders)
        if (path_is_within(path, folder) && !streq(path, folder))
            return true;
    return false;
}

static bool mounts_storage(const json_t *request)
{
    const char *type = json_get_text(request, "type");
    return streq(type, SANDBOX_TYPE("volume@1")) || streq(type, SANDBOX_TYPE("host-mount@1"));
}

/* The start checks each mount and file in full. These are the faults that the plan alone shows. */
static int check_places(const struct sandbox *draft, struct error *err)
{
    AUTO_JSON json_t *workspaces = workspaces_inside(draft);
    bool has_link = json_get_bool(plan_workload(draft->plan), "host") && workspaces_first(&draft->settings);
    AUTO_STRV struct strv mounts = { 0 };
    JSON_EACH(request, json_object_get(draft->plan, "capabilities"))
        if (mounts_storage(request))
            strv_add(&mounts, json_get_text(json_object_get(request, "config"), "path"));
    JSON_EACH(request, json_object_get(draft->plan, "capabilities")) {
        const char *path = json_get_text(json_object_get(request, "config"), "path");
        const char *kit = json_get_text(request, "kit");
        if (!mounts_storage(request))
            continue;
        if (json_has_str(workspaces, path))
            return error_refuse(err, "the Kit %s's mount at %s would hide the workspace there; change one of the two",
                                kit, path);
        if (has_link && after_prefix(path, "/home/agent/workspace/") && !workspaces_hold_inside(draft, path))
            return error_refuse(err,
                                "the Kit %s's mount at %s lies below ~/workspace, which is only a link here; put it "
                                "below %s, or elsewhere",
                                kit, path, workspace_target(workspaces_first(&draft->settings)));
        if (is_missing_for_good(draft, path) && !lies_below_any(path, &mounts))
            return error_refuse(err, "the Kit %s cannot mount %s: " READ_ONLY_USR, kit, path);
    }
    JSON_EACH(file,
              json_object_get(json_object_get(plan_capability(draft->plan, SANDBOX_TYPE("lifecycle@1")), "config"),
                              "files")) {
        const char *path = json_get_text(file, "path");
        if (is_missing_for_good(draft, path) && !lies_below_any(path, &mounts))
            return error_refuse(err, "the Kit %s cannot write %s: " READ_ONLY_USR, json_get_text(file, "kit"), path);
    }
    return 0;
}

int effect_check(const struct args *args, const json_t *previous, const struct sandbox *draft, struct error *err)
{
    const json_t *plan = draft->plan;
    int r = check_ssh(args, plan, err);
    if (r == 0)
        r = check_skills(args, draft, err);
    if (r == 0)
        r = check_signer(args, plan, err);
    if (r == 0)
        r = check_verbs(args, plan, err);
    if (r == 0)
        r = check_places(draft, err);
    if (r < 0)
        return r;
    check_known_hosts(args, plan);
    if (args_flag(args, "auto-stop") && plan_capability(plan, SANDBOX_TYPE("long-running@1")))
        notice("warning: in spite of --auto-stop the sandbox stays up, because a Kit has long-running@1");

    /* The start finds this out too, so the trial is made only to spare the user a question. */
    r = args_flag(args, "yes") ? 0 : approve_is_needed(plan, previous, draft->network, err);
    return r > 0 ? resources_try(draft, err) : r;
}
