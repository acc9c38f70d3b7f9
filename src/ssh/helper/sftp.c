#include "ssh/helper/sftp.h"

#include <signal.h>
#include <sys/socket.h>

#include "caps/launch.h"
#include "control/control.h"
#include "sandbox/attach.h"
#include "sandbox/kitbox.h"
#include "wire/pump.h"
#include "workspace/watch.h"

static volatile sig_atomic_t server_stream = -1;

/* Dying of the signal would skip the check of what the session has left in the workspace. */
static void hang_up(UNUSED int number)
{
    shutdown(server_stream, SHUT_RDWR);
}

static int converse(const struct login *login, const struct sandbox *sandbox, int control, int client,
                    struct error *err)
{
    AUTO_LAUNCH struct launch launch = { 0 };
    int r = launch_prepare(sandbox, login->user, NULL, &launch, err);
    if (r < 0)
        return r;
    json_t *request = json_pack("{s:s, s:s, s:s}", "op", "sftp", "user", launch.user, "home", login->home);
    exec_add_umask(&launch, request);
    AUTO_CLOSE int stream = control_ask_init(control, request, 0, err);
    if (stream < 0)
        return stream;

    AUTO_WATCHED_COMMAND int command = watch_command_begins(sandbox);
    server_stream = stream;
    signal(SIGHUP, hang_up);
    pump_run(stream, client);
    signal(SIGHUP, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    return 0;
}

int sftp_relay(const struct login *login, int client, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find(login->sandbox_id, &sandbox, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int control = attach_sandbox(&sandbox, &(struct attach_mode){ 0 }, err);
    if (control < 0)
        return control;
    r = converse(login, &sandbox, control, client, err);
    if (r < 0)
        return r;
    r = control_call(control, CONTROL_OP("settle"), NULL, err);
    watch_check(&sandbox);
    return r;
}
