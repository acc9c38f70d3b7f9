#include "sandbox/boot.h"

#include <sys/socket.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/process.h"
#include "sandbox/control.h"
#include "sandbox/credentials.h"
#include "sandbox/layout.h"
#include "sandbox/resources.h"
#include "sandbox/trust.h"

enum {
    STEP_TIMEOUT_S = 60
};

/* The supervisor's first channel then serves as the starter's control connection. */
static int start_supervisor(const struct sandbox *sandbox, int dir, struct error *err)
{
    AUTO_CLOSE int log = openat(dir, "supervisor.log", O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0)
        return error_errno(err, "cannot open the supervisor's log");
    pid_t pid;
    AUTO_CLOSE int control = spawn_helper("kitbox-supervisor", log, true, &pid, err);
    if (control < 0)
        return control;
    int r = control_call(control, json_pack("{s:s, s:s}", "op", "start", "id", sandbox->id), NULL, err);
    if (r < 0)
        spawn_wait(pid);
    return r < 0 ? r : take_fd(&control);
}

/* Takes ownership of `request`. */
static int ask_init(int control, const char *op, json_t *request, struct error *err)
{
    AUTO_JSON json_t *owned = request;
    AUTO_CLOSE int stream = control_open_stream(control, err);
    if (stream < 0)
        return stream;
    struct timeval timeout = { .tv_sec = STEP_TIMEOUT_S };
    setsockopt(stream, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    json_object_set_new(owned, "op", json_string(op));
    /* If init is gone, the missing reply says so. */
    message_send(stream, owned, NULL);
    return message_receive_reply(stream, "the sandbox's init", NULL, NULL, err);
}

static int set_up(const struct sandbox *sandbox, int control, struct error *err)
{
    const json_t *user = json_object_get(sandbox->settings, "user");
    const char *workdir = json_get_text(json_object_get(sandbox->plan, "image"), "WorkingDir");
    AUTO_FREE char *hostname = layout_hostname(sandbox);
    return ask_init(control, "setup",
                    json_pack("{s:s, s:b, s:s, s:s*, s:s*}", "hostname", hostname, "addAgent",
                              json_get_bool(user, "addAgent"), "user", json_get_text(user, "spec"), "workspace",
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

static int write_credential_files(const struct sandbox *sandbox, int control, struct error *err)
{
    AUTO_JSON json_t *files = json_array();
    int r = credentials_files(sandbox, "runtime", files, err);
    if (r < 0 || json_array_size(files) == 0)
        return r;
    const char *user = json_get_text(json_object_get(sandbox->settings, "user"), "spec");
    return ask_init(control, "files", json_pack("{s:s, s:O}", "user", user, "files", files), err);
}

int boot_sandbox(const struct sandbox *sandbox, int dir, struct error *err)
{
    AUTO_CLOSE int control = start_supervisor(sandbox, dir, err);
    int r = control < 0 ? control : set_up(sandbox, control, err);
    if (r == 0)
        resources_warn(sandbox);
    if (r == 0)
        r = install_trust(dir, control, err);
    if (r == 0)
        r = write_credential_files(sandbox, control, err);
    if (r == 0)
        r = control_call(control, CONTROL_OP("ready"), NULL, err);
    if (r == 0)
        return take_fd(&control);

    AUTO_ERROR struct error ignored = { 0 };
    control_stop(sandbox, &ignored);
    return error_wrap(err, r, "cannot start sandbox '%s'", sandbox->name);
}
