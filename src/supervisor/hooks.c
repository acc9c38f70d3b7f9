#include "supervisor/hooks.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "base/ui.h"
#include "caps/launch.h"
#include "compose/gate.h"
#include "compose/plan.h"
#include "control/control.h"
#include "store/hook_logs.h"
#include "store/network_rules.h"
#include "trust/environment.h"
#include "wire/init.h"

enum {
    SHOWN_LINES = 20,
    SHOWN_BYTES = 4096,
};

static const char *hook_user(const struct sandbox *sandbox, const json_t *hook, bool installs, const char *title)
{
    const char *user = json_get_str(hook, "user") ?: installs ? "0" : NULL;
    if (!user || !settings_have_one_user(&sandbox->settings))
        return user;
    if (installs)
        notice("%s runs as the sandbox's only user, who owns every file", title);
    return NULL;
}

static bool reaches_a_host(const struct sandbox *sandbox, const char *phase)
{
    AUTO_JSON json_t *rules = network_rules(sandbox, phase);
    const json_t *user = json_object_get(rules, "user");
    return !json_get_bool(rules, "offline") &&
           (json_array_size(json_object_get(rules, "allow")) > 0 || gate_user_allows(user));
}

/*
 * lifecycle@1 gives a hook only the variables that it declares. But Node.js and others learn of the proxy's CA from
 * nothing else, so with that alone a hook could not use the network that its Kit was granted. Such a hook therefore gets
 * the variables that name the CA too. Their values are constants, so nothing of the image's or the user's comes along.
 */
static void add_trust(const struct sandbox *sandbox, const char *phase, json_t *env)
{
    AUTO_JSON json_t *constants = json_object();
    if (reaches_a_host(sandbox, phase))
        trust_environment(constants);
    json_object_update_missing(env, constants);
}

static int prepare(const struct sandbox *sandbox, const json_t *hook, bool installs, const char *title,
                   struct launch *launch, struct error *err)
{
    const char *phase = installs ? "install" : "runtime";
    int r = launch_prepare_in(phase, sandbox, hook_user(sandbox, hook, installs, title), NULL, launch, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *all = launch->env;
    AUTO_FREE char *hostname = sandbox_hostname(sandbox);
    launch->env = json_pack("{s:s}", "HOSTNAME", hostname);
    launch->declared = json_incref(json_object_get(hook, "env")) ?: json_array();
    JSON_EACH_KEY(name, value, all)
        if (streq(name, "PATH") || streq(name, "HOME") || json_has_str(launch->declared, name))
            json_object_set(launch->env, name, value);
    add_trust(sandbox, phase, launch->env);
    json_to_strv(json_object_get(hook, "command"), &launch->argv);
    return 0;
}

/* Returns the exit status. Of a long output the end is kept, since that is where a failure shows. */
static int collect(int stream, struct buf *output, struct error *err)
{
    AUTO_BUF struct buf payload = { 0 };
    int type;
    while ((type = frame_receive(stream, &payload)) == FRAME_STDOUT || type == FRAME_STDERR) {
        if (output->len + payload.len > HOOK_LOG_LIMIT)
            buf_consume(output, HOOK_LOG_LIMIT / 2);
        buf_add(output, payload.data, payload.len);
    }
    return type == FRAME_EXIT ? (int)MIN(frame_number(buf_slice(&payload)), 255)
                              : error_set(err, -EPIPE, "the sandbox stopped while it ran");
}

static int report_status(int status, const struct buf *output, struct error *err)
{
    struct slice all = slice_trim(buf_slice(output));
    size_t start = all.len;
    for (int lines = 0; start > 0 && all.len - start < SHOWN_BYTES; start--)
        if (all.data[start - 1] == '\n' && ++lines == SHOWN_LINES)
            break;
    AUTO_FREE char *tail = hook_output_printable((struct slice){ all.data + start, all.len - start });
    AUTO_BUF struct buf quoted = { 0 };
    for (struct slice rest = slice_of(tail), line; slice_take_field(&rest, '\n', &line);)
        buf_printf(&quoted, "\n  | %.*s", SLICE_ARGS(line));
    return error_set(err, -EIO, "it exited with status %d%s", status, buf_str(&quoted));
}

static int run_and_wait(const struct launch *launch, int control, int log, struct error *err)
{
    AUTO_CLOSE int stream = exec_open(control, launch, &(struct exec_mode){ 0 }, err);
    if (stream < 0)
        return stream;
    AUTO_BUF struct buf output = { 0 };
    int status = collect(stream, &output, err);
    int r = write_all(log, output.data, output.len);
    if (status < 0)
        return status;
    if (status > 0)
        return report_status(status, &output, err);
    return r < 0 ? error_code(err, r, "cannot keep its output") : 0;
}

static int run_hook(const struct boot *boot, const json_t *hook, const char *title, int log, struct error *err)
{
    AUTO_LAUNCH struct launch launch = { 0 };
    int r = prepare(boot->sandbox, hook, streq(boot->phase, "install"), title, &launch, err);
    if (r < 0)
        return r;
    if (json_get_bool(hook, "background"))
        return exec_in_background(boot->control, &launch, log, err);
    return run_and_wait(&launch, boot->control, log, err);
}

int hooks_run(const struct boot *boot, const struct setup *setup, struct error *err)
{
    bool installs = streq(boot->phase, "install");
    const char *stage = installs ? "install" : "startup";
    const json_t *hooks = installs ? setup->install_hooks : setup->startup_hooks;
    hook_logs_remove(boot->dir, stage, 0);
    /* A root without install hooks has no install phase, in which the logs of an earlier root's would have gone. */
    if (!installs)
        hook_logs_remove(boot->dir, "install", json_array_size(setup->install_hooks));

    JSON_EACH(hook, hooks) {
        const char *at = json_get_text(hook, "at"), *description = json_get_text(hook, "description");
        AUTO_FREE char *title = xasprintf("hook %s of the Kit %s%s%s%s", at, json_get_text(hook, "kit"),
                                          *description ? " (" : "", description, *description ? ")" : "");
        if (installs)
            ui_progress("running %s", title);
        AUTO_CLOSE int log = hook_log_open(boot->dir, stage, hook_index, title, err);
        int r = log < 0 ? log : run_hook(boot, hook, title, log, err);
        if (r < 0)
            return error_wrap(err, r, "%s failed", title);
    }
    return 0;
}
