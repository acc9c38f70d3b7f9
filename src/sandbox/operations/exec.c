/* A command of the user's own in a sandbox. */
#include "base/clock.h"
#include "base/fs.h"
#include "control/control.h"
#include "sandbox/attach.h"
#include "sandbox/command/start.h"
#include "sandbox/kitbox.h"
#include "sandbox/report/warnings.h"
#include "secret/logins.h"
#include "workspace/watch.h"

/* Returns its exit status. */
static int run_command(const struct exec_request *request, const struct command_options *options,
                       const struct sandbox *sandbox, const json_t *env, int control, const struct streams *streams,
                       struct error *err)
{
    AUTO_LAUNCH struct launch launch = { 0 };
    int r = launch_prepare(sandbox, request->user, env, &launch, err);
    if (r < 0)
        return r;
    const char *workdir = request->workdir;
    AUTO_FREE char *below = workdir && workdir[0] != '/' && launch.cwd ? path_join(launch.cwd, workdir) : NULL;
    if (workdir)
        launch.cwd = below ?: workdir;
    STRV_EACH(word, request->argv)
        strv_add(&launch.argv, word);

    warnings_show_new();
    int64_t began = realtime_ms();
    int command = watch_command_begins(sandbox);
    int status = command_execute(control, &launch, options, streams, &(struct command_result){ 0 }, err);
    watch_command_ends(&command);
    logins_report(sandbox, began);
    if (status == 0 && request->detach)
        control_warn_if_tied(sandbox);
    watch_check(sandbox);
    return status;
}

int kitbox_exec(const struct exec_request *request, const struct streams *streams, struct error *err)
{
    if (request->argv->len == 0)
        return error_set(err, -EINVAL, "missing command; see 'kitbox exec --help'");
    if (request->detach && request->interactive && !request->tty)
        return error_set(err, -EINVAL, "-d leaves nobody to pass input on; drop -i or -d, or add -t and attach later");
    struct command_options options = { "exec", request->interactive && !request->detach, request->tty, request->detach,
                                       request->spares_servers };
    int r = command_options_read(request->timeout, NULL, &options, err);
    if (r < 0)
        return r;
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    r = kitbox_find(request->sandbox, &sandbox, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *env = NULL;
    r = environment_read(&request->env, &sandbox.settings, &env, err);
    if (r < 0)
        return r;
    struct attach_mode mode = { .yes = request->yes, .rescue = request->rescue };
    AUTO_CLOSE int control = attach_sandbox(&sandbox, &mode, err);
    if (control < 0)
        return control;
    return run_command(request, &options, &sandbox, env, control, streams, err);
}
