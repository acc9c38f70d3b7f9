#include "supervisor/boot.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "caps/table.h"
#include "control/control.h"
#include "sandbox/checkpoint/automatic.h"
#include "sandbox/started.h"
#include "sandbox/trust.h"
#include "store/paths.h"
#include "supervisor/hooks.h"
#include "workspace/shared_sockets.h"

enum {
    STEP_TIMEOUT_S = 60
};

static char *mark_of_install(const struct sandbox *sandbox)
{
    AUTO_FREE char *root = path_of_root(sandbox);
    return xasprintf("%s/" INSTALLED_FILE, root);
}

int boot_choose(const struct sandbox *sandbox, struct boot_plan *ret, struct error *err)
{
    *ret = (struct boot_plan){ .first_phase = "runtime" };
    AUTO_SETUP struct setup setup = { 0 };
    int r = caps_setup(sandbox, "install", SETUP_HOOKS, &setup, err);
    if (r < 0)
        return r;
    bool has_hooks = json_array_size(setup.install_hooks) > 0;
    if (!has_hooks && json_array_size(setup.install_files) == 0)
        return 0;

    AUTO_FREE char *root = path_of_root(sandbox), *mark = mark_of_install(sandbox);
    AUTO_CLOSE int data = dir_open(DIR_DATA, ".", err);
    if (data < 0)
        return data;
    if (faccessat(data, mark, F_OK, 0) == 0)
        return 0;
    if (errno != ENOENT)
        return error_errno(err, "cannot look for %s", mark);
    *ret = (struct boot_plan){ .is_fresh = true, .first_phase = has_hooks ? "install" : "runtime" };
    return idmap_remove_tree(data, root, err);
}

/* Takes ownership of `request`. */
static int ask_init(const struct boot *boot, const char *op, json_t *request, struct error *err)
{
    json_object_set_new(request, "op", json_string(op));
    AUTO_CLOSE int stream = control_ask_init(boot->control, request, STEP_TIMEOUT_S, err);
    return MIN(stream, 0);
}

static int write_files(const struct boot *boot, json_t *files, struct error *err)
{
    if (json_array_size(files) == 0)
        return 0;
    json_t *request = json_pack("{s:s, s:O}", "user", boot->sandbox->settings.user.spec, "files", files);
    return ask_init(boot, "files", request, err);
}

static int record_start(const struct boot *boot, struct error *err)
{
    return started_record(boot->sandbox, boot->dir, err);
}

static int take_checkpoint(const struct boot *boot, struct error *err)
{
    return checkpoints_at_start(boot->sandbox, err);
}

static json_t *setup_request(const struct sandbox *sandbox)
{
    const struct sandbox_user *user = &sandbox->settings.user;
    const char *workspace = json_get_str(json_object_get(sandbox->plan, "env"), "WORKSPACE_DIR");
    const char *workdir = json_get_text(json_object_get(sandbox->plan, "image"), "WorkingDir");
    AUTO_FREE char *hostname = sandbox_hostname(sandbox);
    return json_pack("{s:s, s:s, s:b, s:s, s:s*, s:s*}", "op", "setup", "hostname", hostname, "addAgent",
                     user->add_agent, "user", user->spec, "workspace", workspace, "workdir",
                     workdir[0] == '/' ? workdir : NULL);
}

static int install_trust(const struct boot *boot, json_t *request, struct error *err)
{
    int r = ask_init(boot, "trust", json_incref(request), err);
    if (r != -ENODATA)
        return r;
    /* The image has no roots at all. */
    trust_add_public_roots(request);
    return ask_init(boot, "trust", json_incref(request), err);
}

/* The roots are gathered while init writes the names. A stream to init shows that the proxy has made the CA by now. */
static int set_up_names_and_trust(const struct boot *boot, struct error *err)
{
    AUTO_CLOSE int stream = control_send_to_init(boot->control, setup_request(boot->sandbox), err);
    if (stream < 0)
        return stream;
    AUTO_JSON json_t *trust = NULL;
    int r = trust_request(boot->dir, &trust, err);
    if (r < 0)
        return r;
    r = control_await_init(stream, STEP_TIMEOUT_S, err);
    return r < 0 ? r : install_trust(boot, trust, err);
}

static int write_early_files(const struct boot *boot, struct error *err)
{
    AUTO_SETUP struct setup setup = { 0 };
    int r = caps_setup(boot->sandbox, boot->phase, SETUP_EARLY_FILES, &setup, err);
    return r < 0 ? r : write_files(boot, setup.early_files, err);
}

static int share_sockets(const struct boot *boot, struct error *err)
{
    return shared_sockets_open(boot->sandbox, boot->control, err);
}

/* The setup is made as each phase begins, because an install hook may make a login that the next phase uses. */
static int begin_phase(const struct boot *boot, struct setup *setup, struct error *err)
{
    int r = caps_setup(boot->sandbox, boot->phase, SETUP_HOOKS | SETUP_FILES | SETUP_SECRET_FILES, setup, err);
    if (r < 0)
        return r;
    if (!setup_is_for_runtime(setup)) {
        r = write_files(boot, setup->install_files, err);
        if (r < 0)
            return r;
    }
    return write_files(boot, setup->files, err);
}

static int run_phase(const struct boot *boot, const struct setup *setup, struct error *err)
{
    int r = control_await_services(boot->control, err);
    if (r < 0)
        return r;
    r = caps_start(boot, err);
    return r < 0 ? r : hooks_run(boot, setup, err);
}

/* The mark must not reach the disk before what the install has written. */
static int mark_installed(const struct boot *boot, struct error *err)
{
    if (boot->sandbox->settings.ephemeral)
        return 0;
    int r = ask_init(boot, "sync", json_object(), err);
    if (r < 0)
        return r;
    AUTO_CLOSE int data = dir_open(DIR_DATA, ".", err);
    if (data < 0)
        return data;
    AUTO_FREE char *mark = mark_of_install(boot->sandbox);
    r = replace_file_at(data, mark, slice_of(""), 0600, true);
    return r < 0 ? error_code(err, r, "cannot write %s", mark) : 0;
}

static int install(const struct boot *boot, bool runs_hooks, struct error *err)
{
    AUTO_SETUP struct setup setup = { 0 };
    int r = begin_phase(boot, &setup, err);
    if (r < 0)
        return r;
    r = runs_hooks ? run_phase(boot, &setup, err) : 0;
    if (r < 0)
        return r;
    r = control_call(boot->control, CONTROL_OP("installed"), NULL, err);
    if (r < 0)
        return r;
    JSON_EACH(file, setup.files)
        json_object_set_new(file, "remove", json_true());
    r = write_files(boot, setup.files, err);
    return r < 0 ? r : mark_installed(boot, err);
}

static int start_up(const struct boot *boot, struct error *err)
{
    AUTO_SETUP struct setup setup = { 0 };
    int r = begin_phase(boot, &setup, err);
    return r < 0 ? r : run_phase(boot, &setup, err);
}

/* Before any hook. The first two need nothing of init, and so are done while the supervisor still builds the sandbox. */
static int (*const first_steps[])(const struct boot *boot, struct error *err) = {
    record_start, take_checkpoint, set_up_names_and_trust, write_early_files, share_sockets,
};

int boot_run(const struct sandbox *sandbox, const struct boot_plan *plan, int dir, int control, struct error *err)
{
    struct boot boot = { sandbox, dir, control, plan->first_phase };
    TABLE_EACH(step, first_steps) {
        int r = (*step)(&boot, err);
        if (r < 0)
            return r;
    }
    if (plan->is_fresh) {
        bool runs_hooks = streq(plan->first_phase, "install") && !sandbox->settings.skip_install;
        boot.phase = "install";
        int r = install(&boot, runs_hooks, err);
        if (r < 0)
            return r;
    }
    boot.phase = "runtime";
    int r = start_up(&boot, err);
    return r < 0 ? r : control_call(control, CONTROL_OP("ready"), NULL, err);
}
