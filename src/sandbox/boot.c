#include "sandbox/boot.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/process.h"
#include "caps/agent_context.h"
#include "caps/credential/credential.h"
#include "caps/dockerd.h"
#include "caps/git_identity.h"
#include "caps/kit_registry/kit_registry.h"
#include "caps/lifecycle.h"
#include "caps/resources.h"
#include "caps/skills.h"
#include "caps/ssh_agent/ssh_agent.h"
#include "caps/storage.h"
#include "compose/plan.h"
#include "control/control.h"
#include "linux/systemd.h"
#include "sandbox/started.h"
#include "sandbox/trust.h"
#include "store/paths.h"
#include "workspace/shared_sockets.h"

enum {
    STEP_TIMEOUT_S = 60
};

/*
 * Before the supervisor has children, so that they all share its scope. A sandbox runs just as well without one, so a
 * failure is only logged; `run -d` tells the user when it matters.
 */
static void leave_our_unit(const struct sandbox *sandbox, pid_t supervisor, int log)
{
    if (sandbox->settings.ends_with_command)
        return;
    AUTO_ERROR struct error err = { 0 };
    AUTO_FREE char *unit = xasprintf("kitbox-sandbox-%s-%d.scope", sandbox->id, supervisor);
    if (systemd_leave_unit(unit, supervisor, &err) < 0)
        dprintf(log, "kitbox: %s\n", err.message);
}

/* The supervisor's first channel then serves as the starter's control connection. */
static int start_supervisor(const struct sandbox *sandbox, bool installs, int dir, struct error *err)
{
    int r = started_record(sandbox, dir, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int log = openat(dir, "supervisor.log", O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0)
        return error_errno(err, "cannot open the supervisor's log");
    pid_t pid;
    AUTO_CLOSE int control = spawn_helper("kitbox-supervisor", log, true, &pid, err);
    if (control < 0)
        return control;
    leave_our_unit(sandbox, pid, log);
    /* The install phase is opened only for hooks that can use it. */
    installs = installs && json_array_size(hooks_of(sandbox->plan, "install")) > 0;
    /* Our lock on the folder goes along, so that if we die no other supervisor starts before this one can be seen. */
    int copy = fcntl(dir, F_DUPFD_CLOEXEC, 0);
    AUTO_FDS struct message_fds lock = { { copy }, copy >= 0 };
    r = control_call(control, json_pack("{s:s, s:s, s:b}", "op", "start", "id", sandbox->id, "install", installs),
                     &lock, err);
    if (r < 0)
        spawn_wait(pid);
    return r < 0 ? r : take_fd(&control);
}

/* Takes ownership of `request`. */
static int ask_init(int control, const char *op, json_t *request, struct error *err)
{
    json_object_set_new(request, "op", json_string(op));
    AUTO_CLOSE int stream = control_ask_init(control, request, STEP_TIMEOUT_S, err);
    return MIN(stream, 0);
}

static int set_up(const struct sandbox *sandbox, int control, struct error *err)
{
    const struct sandbox_user *user = &sandbox->settings.user;
    const char *workdir = json_get_text(json_object_get(sandbox->plan, "image"), "WorkingDir");
    AUTO_FREE char *hostname = sandbox_hostname(sandbox);
    return ask_init(control, "setup",
                    json_pack("{s:s, s:b, s:s, s:s*, s:s*}", "hostname", hostname, "addAgent", user->add_agent, "user",
                              user->spec, "workspace",
                              json_get_str(json_object_get(sandbox->plan, "env"), "WORKSPACE_DIR"), "workdir",
                              workdir[0] == '/' ? workdir : NULL),
                    err);
}

static int install_trust(int dir, int control, struct error *err)
{
    AUTO_JSON json_t *request = NULL;
    int r = trust_request(dir, &request, err);
    if (r == 0)
        r = ask_init(control, "trust", json_incref(request), err);
    if (r != -ENODATA)
        return r;
    trust_add_public_roots(request);
    return ask_init(control, "trust", json_incref(request), err);
}

static int write_files(const struct sandbox *sandbox, json_t *files, int control, struct error *err)
{
    const char *user = sandbox->settings.user.spec;
    return json_array_size(files) == 0
               ? 0
               : ask_init(control, "files", json_pack("{s:s, s:O}", "user", user, "files", files), err);
}

static char *mark_of_install(const struct sandbox *sandbox)
{
    AUTO_FREE char *root = path_of_root(sandbox);
    return xasprintf("%s/installed", root);
}

/* Returns 1 when this root still needs its one-time steps. What an interrupted install left of it is then removed. */
static int needs_install(const struct sandbox *sandbox, struct error *err)
{
    if (json_array_size(hooks_of(sandbox->plan, "install")) == 0 && !git_identity_is_given(sandbox))
        return 0;
    AUTO_FREE char *root = path_of_root(sandbox), *mark = mark_of_install(sandbox);
    AUTO_CLOSE int data = dir_open(DIR_DATA, ".", err);
    if (data < 0 || faccessat(data, mark, F_OK, 0) == 0)
        return MIN(data, 0);
    if (errno != ENOENT)
        return error_errno(err, "cannot look for %s", mark);
    return idmap_remove_tree(data, root, err) ?: 1;
}

static int mark_installed(const struct sandbox *sandbox, int control, struct error *err)
{
    if (sandbox->settings.ephemeral)
        return 0;
    int r = ask_init(control, "sync", json_object(), err);
    AUTO_CLOSE int data = r < 0 ? r : dir_open(DIR_DATA, ".", err);
    if (data < 0)
        return data;
    AUTO_FREE char *mark = mark_of_install(sandbox);
    r = replace_file_at(data, mark, slice_of(""), 0600, true);
    return r < 0 ? error_code(err, r, "cannot write %s", mark) : 0;
}

static int install(const struct sandbox *sandbox, int dir, int control, struct error *err)
{
    AUTO_JSON json_t *identity = json_array(), *logins = json_array();
    int r = git_identity_files(sandbox, identity, err);
    if (r >= 0)
        r = write_files(sandbox, identity, control, err);
    if (r >= 0)
        r = credentials_files(sandbox, "install", logins, err);
    if (r >= 0)
        r = write_files(sandbox, logins, control, err);
    bool with_hooks = !sandbox->settings.skip_install;
    if (r >= 0 && with_hooks && json_array_size(hooks_of(sandbox->plan, "install")) > 0)
        r = ssh_agent_open(sandbox, control, "install", err);
    if (r >= 0 && with_hooks)
        r = hooks_run(sandbox, "install", dir, control, err);
    if (r >= 0)
        r = control_call(control, CONTROL_OP("installed"), NULL, err);
    JSON_EACH(login, logins)
        json_object_set_new(login, "remove", json_true());
    if (r >= 0)
        r = write_files(sandbox, logins, control, err);
    return r < 0 ? r : mark_installed(sandbox, control, err);
}

static int link_skills(const struct sandbox *sandbox, int control, struct error *err)
{
    AUTO_JSON json_t *links = json_array();
    return skills_files(sandbox, links, err) ?: write_files(sandbox, links, control, err);
}

static int write_start_files(const struct sandbox *sandbox, int control, struct error *err)
{
    AUTO_JSON json_t *files = json_array();
    JSON_EACH(file, hooks_of(sandbox->plan, "files"))
        json_array_append_new(files, json_pack("{s:s, s:s, s:i, s:b, s:s}", "path", json_get_text(file, "path"),
                                               "content", json_get_text(file, "content"), "mode",
                                               (int)strtol(json_get_str(file, "mode") ?: "644", NULL, 8), "keep",
                                               !json_get_bool(file, "overwrite"), "kit", json_get_text(file, "kit")));
    context_files(sandbox, files);
    return credentials_files(sandbox, "runtime", files, err) ?: write_files(sandbox, files, control, err);
}

int boot_sandbox(const struct sandbox *sandbox, int dir, struct error *err)
{
    int fresh = ssh_agent_check_workspaces(&sandbox->settings, err) ?: storage_allocate(sandbox, err) ?: needs_install(sandbox, err);
    AUTO_CLOSE int control = fresh < 0 ? fresh : start_supervisor(sandbox, fresh > 0, dir, err);
    int r = control < 0 ? control : set_up(sandbox, control, err);
    if (r == 0)
        resources_warn(sandbox);
    if (r == 0)
        r = install_trust(dir, control, err);
    if (r == 0)
        r = link_skills(sandbox, control, err);
    if (r == 0)
        r = kit_registry_open(sandbox, dir, err);
    if (r == 0)
        r = shared_sockets_open(sandbox, control, err);
    if (r == 0 && fresh > 0)
        r = install(sandbox, dir, control, err);
    if (r == 0)
        r = write_start_files(sandbox, control, err);
    if (r == 0)
        r = ssh_agent_open(sandbox, control, "runtime", err);
    if (r == 0)
        r = dockerd_start(sandbox, dir, control, err);
    if (r == 0)
        r = hooks_run(sandbox, "startup", dir, control, err);
    if (r == 0)
        r = control_call(control, CONTROL_OP("ready"), NULL, err);
    if (r == 0)
        return take_fd(&control);

    AUTO_ERROR struct error ignored = { 0 };
    control_stop(sandbox, &ignored);
    return error_wrap(err, r, "cannot start sandbox '%s'", sandbox->name);
}
