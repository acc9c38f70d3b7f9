#include "sandbox/started.h"

#include "base/alloc.h"
#include "base/digest.h"
#include "base/fs.h"
#include "caps/ports.h"
#include "caps/table.h"
#include "compose/gate.h"
#include "compose/narrow.h"
#include "compose/plan.h"
#include "control/control.h"
#include "store/paths.h"
#include "workspace/workspace.h"

/* The digest of the services that can change while the sandbox runs. The first of them gave the key its name. */
#define SERVICES_KEY "agent"

enum {
    STARTED_FORMAT = 1,
    STARTED_SIZE_LIMIT = 16 << 20,
};

/* Takes ownership of `value`. */
static json_t *digest_of_json(json_t *value)
{
    AUTO_JSON json_t *owned = value;
    AUTO_FREE char *text = json_canonical(owned), *digest = digest_of(slice_of(text));
    return json_string(digest);
}

/* A type that this kitbox does not know is taken to need one. */
static bool needs_no_start(const json_t *request)
{
    const struct cap_type *type = caps_find(json_get_text(request, "type"));
    return type && type->needs_no_start;
}

static bool has_services(const json_t *request)
{
    const struct cap_type *type = caps_find(json_get_text(request, "type"));
    return type && type->program;
}

static void add_step(json_t *steps, const json_t *request)
{
    AUTO_JSON json_t *essence = request_essence(request);
    const json_t *oauth = json_object_get(json_object_get(request, "config"), "oauth");
    json_t *step = request_is_live(request) ? json_object_get(oauth, "credentialFile") : essence;
    if (step)
        json_array_append_new(steps, digest_of_json(json_incref(step)));
}

/* A mount keeps its inode in use, so no other folder can have the same numbers while the sandbox runs. */
static void add_folder(json_t *folders, const char *path)
{
    struct stat st;
    if (path && stat(path, &st) == 0)
        json_object_set_new(folders, path, json_sprintf("%ju:%ju", (uintmax_t)st.st_dev, (uintmax_t)st.st_ino));
}

static json_t *shared_folders(const struct sandbox *sandbox, const struct setup *setup)
{
    json_t *folders = json_object();
    LIST_EACH(workspace, &sandbox->settings.workspaces) {
        if (settings_clone_workspace(&sandbox->settings, workspace_index))
            continue;
        if (workspace_is_passed_over(sandbox, workspace_index))
            json_object_set_new(folders, workspace->path, json_false());
        add_folder(folders, workspace->path);
        add_folder(folders, workspace->repository);
    }
    LIST_EACH(mount, &setup->mounts)
        if (mount->is_users_folder)
            add_folder(folders, mount->share.source);
    return folders;
}

static json_t *describe(const struct sandbox *sandbox)
{
    json_t *live = json_pack("[O?]", json_object_get(sandbox->plan, "network"));
    json_t *services = caps_live_settings(&sandbox->settings), *steps = json_array();
    AUTO_JSON json_t *mounted = json_array();
    JSON_EACH(request, json_object_get(sandbox->plan, "capabilities")) {
        if (needs_no_start(request))
            continue;
        add_step(steps, request);
        if (request_is_live(request))
            json_array_append_new(has_services(request) ? services : live, request_essence(request));
        else
            json_array_append(mounted, request);
    }
    return json_pack("{si so so so so}", "format", STARTED_FORMAT, "live", digest_of_json(live), SERVICES_KEY,
                     digest_of_json(services), "grants", surface_of(mounted), "steps", steps);
}

/* It means nothing after a reboot, so it need not reach the disk. */
static int store(int dir, const json_t *started, struct error *err)
{
    AUTO_FREE char *text = json_canonical(started);
    int r = replace_file_at(dir, STARTED_FILE, slice_of(text), 0600, false);
    return r < 0 ? error_code(err, r, "cannot write " STARTED_FILE) : 0;
}

/* Null when it is missing, damaged, or of another format. */
static json_t *load(int dir)
{
    AUTO_BUF struct buf text = { 0 };
    read_file_at(dir, STARTED_FILE, STARTED_SIZE_LIMIT, &text);
    AUTO_JSON json_t *started = json_loads(buf_str(&text), 0, NULL);
    return json_get_int(started, "format") == STARTED_FORMAT ? take_ptr(&started) : NULL;
}

int started_record(const struct sandbox *sandbox, int dir, struct error *err)
{
    AUTO_SETUP struct setup setup = { 0 };
    int r = caps_setup(sandbox, "runtime", SETUP_MOUNTS, &setup, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *started = describe(sandbox);
    json_object_set_new(started, "folders", shared_folders(sandbox, &setup));
    /* ext4 writes a file out at once when it replaces another, which would slow the start. */
    unlinkat(dir, STARTED_FILE, 0);
    return store(dir, started, err);
}

static bool is_recorded(int dir)
{
    return faccessat(dir, STARTED_FILE, F_OK, 0) == 0;
}

int started_record_if_missing(const struct sandbox *sandbox, int dir, struct error *err)
{
    return is_recorded(dir) || !control_is_running(sandbox) ? 0 : started_record(sandbox, dir, err);
}

static bool differ_in(const json_t *started, const json_t *wanted, const char *key)
{
    return !json_equal(json_object_get(started, key), json_object_get(wanted, key));
}

/* The first string of `list` that `other` lacks, or null. */
static const char *first_missing(const json_t *list, const json_t *other)
{
    JSON_EACH(item, list)
        if (!json_has_str(other, json_string_value(item)))
            return json_string_value(item);
    return NULL;
}

/*
 * A live change also starts the services of types that are not live, if the plan has gained any. The sandbox then has
 * their grants, and so must stop when it loses them.
 */
static void note_started_services(const struct sandbox *sandbox, json_t *started)
{
    AUTO_JSON json_t *requests = json_array();
    JSON_EACH(request, json_object_get(sandbox->plan, "capabilities"))
        if (has_services(request) && !request_is_live(request))
            json_array_append(requests, request);
    AUTO_JSON json_t *gained = surface_of(requests);
    json_t *grants = json_object_get(started, "grants");
    JSON_EACH(grant, gained)
        if (!json_has_str(grants, json_string_value(grant)))
            json_array_append(grants, grant);
}

/*
 * We may be killed once the supervisor has the change. If the record still named the old rules, a return to those would
 * look like no change, and the new ones would stay. So until the change is done, the record matches no rules at all.
 */
static int note_change_begun(const struct sandbox *sandbox, int dir, json_t *started, struct error *err)
{
    json_object_del(started, "live");
    note_started_services(sandbox, started);
    return store(dir, started, err);
}

/*
 * A service that does not come up is no failure here, and its cause goes to `pending`. The sandbox has lost what it had
 * to, the supervisor keeps trying, and a stop would end the sandbox's work.
 */
static int update_live(const struct sandbox *sandbox, const json_t *started, const json_t *wanted,
                       struct error *pending, struct error *err)
{
    AUTO_CLOSE int control = control_connect(sandbox, err);
    if (control < 0)
        return control;
    int r = control_apply(control, err);
    if (r < 0)
        return r;
    if (differ_in(started, wanted, SERVICES_KEY))
        control_await_services(control, pending);
    return control_call(control, json_pack("{ss so}", "op", "publish", "ports", ports_wanted(sandbox)), NULL, err);
}

/* `started` is null where it cannot be told what the sandbox runs with. */
static int enforce(const struct sandbox *sandbox, int dir, json_t *started, const json_t *wanted, struct error *pending,
                   struct error *err)
{
    if (!started && !is_recorded(dir))
        return 0;
    const char *lost = first_missing(json_object_get(started, "grants"), json_object_get(wanted, "grants"));
    if (!started || lost) {
        notice("stopping sandbox '%s', because it cannot give up %s while it runs%s", sandbox->name,
               lost ?: "its old rules", sandbox->settings.ephemeral ? "" : "; its files stay");
        return control_stop(sandbox, err);
    }
    if (!differ_in(started, wanted, "live") && !differ_in(started, wanted, SERVICES_KEY))
        return 0;

    AUTO_ERROR struct error problem = { 0 };
    int r = note_change_begun(sandbox, dir, started, &problem);
    if (r == 0)
        r = update_live(sandbox, started, wanted, pending, &problem);
    if (r < 0) {
        notice("stopping sandbox '%s', because it did not take its new rules: %s", sandbox->name, problem.message);
        return control_stop(sandbox, err);
    }
    json_object_set(started, "live", json_object_get(wanted, "live"));
    /* Without the key no plan matches, so the next command asks again, also after a return to the old services. */
    if (pending->message)
        json_object_del(started, SERVICES_KEY);
    else
        json_object_set(started, SERVICES_KEY, json_object_get(wanted, SERVICES_KEY));
    return store(dir, started, err);
}

int started_enforce(const struct sandbox *sandbox, int dir, struct error *err)
{
    if (!control_is_running(sandbox))
        return 0;
    AUTO_JSON json_t *started = load(dir), *wanted = describe(sandbox);
    AUTO_ERROR struct error told_at_catch_up = { 0 };
    return enforce(sandbox, dir, started, wanted, &told_at_catch_up, err);
}

/* The guard of the writable workspace around it keeps whatever folder has that name read-only. */
static bool is_held_by_name(const struct settings *settings, const char *path)
{
    bool is_read_only = false, is_nested = false;
    LIST_EACH(workspace, &settings->workspaces) {
        if (streq(workspace->path, path))
            is_read_only = workspace->read_only;
        else if (!workspace->read_only && !settings_clone_workspace(settings, workspace_index))
            is_nested = is_nested || path_is_within(path, workspace->path);
    }
    if (!is_read_only || !is_nested || settings->no_guard || settings->is_private)
        return false;
    AUTO_CLOSE int folder = open_without_links(path, O_PATH | O_DIRECTORY);
    return folder >= 0;
}

/* The first mounted folder whose path now leads elsewhere or nowhere, or null. Only a rescue goes on without one. */
static const char *first_replaced(const struct sandbox *sandbox, const json_t *started, bool rescue)
{
    JSON_EACH_KEY(path, identity, json_object_get(started, "folders")) {
        AUTO_JSON json_t *now = json_object();
        if (rescue)
            json_object_set_new(now, path, json_false());
        add_folder(now, path);
        if (!json_equal(identity, json_object_get(now, path)) && !is_held_by_name(&sandbox->settings, path))
            return path;
    }
    return NULL;
}

bool started_is_idle(const struct sandbox *sandbox)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int control = control_connect(sandbox, &ignored);
    return control < 0 || control_call(control, CONTROL_OP("idle"), NULL, &ignored) == 0;
}

int started_catch_up(const struct sandbox *sandbox, int dir, bool rescue, struct error *err)
{
    if (!control_is_running(sandbox))
        return 0;
    AUTO_JSON json_t *started = load(dir), *wanted = describe(sandbox);
    AUTO_ERROR struct error pending = { 0 };
    int r = enforce(sandbox, dir, started, wanted, &pending, err);
    if (r < 0 || !started || !control_is_running(sandbox))
        return r;
    if (pending.message)
        notice("warning: %s. kitbox keeps trying", pending.message);

    const char *name = sandbox->name, *replaced = first_replaced(sandbox, started, rescue);
    if (!replaced && !first_missing(json_object_get(wanted, "steps"), json_object_get(started, "steps")))
        return 0;
    if (started_is_idle(sandbox)) {
        if (replaced)
            notice("%s is no longer the folder that sandbox '%s' started with, so the sandbox starts again", replaced,
                   name);
        return control_stop(sandbox, err);
    }
    if (replaced)
        return error_refuse(err,
                            "%s was moved, replaced or mounted over, and sandbox '%s' is still at work in the old "
                            "folder; run 'kitbox stop %s', and try again",
                            replaced, name, name);
    notice("sandbox '%s' is in use, so its Kits' new mounts, hooks, files or limits wait for 'kitbox stop %s'", name,
           name);
    return 0;
}
