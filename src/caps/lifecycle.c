#include "caps/lifecycle.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "caps/launch.h"
#include "compose/plan.h"
#include "control/control.h"
#include "sandbox/exec_relay.h"
#include "sandbox/trust.h"
#include "store/network_rules.h"
#include "wire/init.h"

#define LOGS "hooks"

enum {
    SHOWN_LINES = 20,
    SHOWN_BYTES = 4096,
};

json_t *hooks_of(const json_t *plan, const char *stage)
{
    return json_object_get(json_object_get(plan_capability(plan, SANDBOX_TYPE("lifecycle@1")), "config"), stage);
}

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
           (json_array_size(json_object_get(rules, "allow")) > 0 || streq(json_get_str(user, "policy"), "allow") ||
            json_array_size(json_object_get(user, "allow-host")) > 0 ||
            json_array_size(json_object_get(user, "allow-cidr")) > 0);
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
    return type == FRAME_EXIT ? (int)MIN(frame_number(&payload), 255)
                              : error_set(err, -EPIPE, "the sandbox stopped while it ran");
}

static char *printable(struct slice bytes)
{
    AUTO_BUF struct buf text = { 0 };
    for (size_t i = 0; i < bytes.len; i++) {
        bool ends_line = bytes.data[i] == '\r' && i + 1 < bytes.len && bytes.data[i + 1] == '\n';
        if (bytes.data[i] == '\0')
            buf_add_str(&text, "\\x00");
        else if (!ends_line)
            buf_add(&text, bytes.data[i] == '\r' ? "\n" : bytes.data + i, 1);
    }
    return text_printable_lines(buf_str(&text));
}

static int report_status(int status, const struct buf *output, struct error *err)
{
    struct slice all = slice_trim(buf_slice(output));
    size_t start = all.len;
    for (int lines = 0; start > 0 && all.len - start < SHOWN_BYTES; start--)
        if (all.data[start - 1] == '\n' && ++lines == SHOWN_LINES)
            break;
    AUTO_FREE char *tail = printable((struct slice){ all.data + start, all.len - start });
    AUTO_BUF struct buf quoted = { 0 };
    for (struct slice rest = slice_of(tail), line; slice_take_field(&rest, '\n', &line);)
        buf_printf(&quoted, "\n  | %.*s", SLICE_ARGS(line));
    return error_set(err, -EIO, "it exited with status %d%s", status, buf_str(&quoted));
}

static int run_hook(const struct launch *launch, bool background, int control, int log, struct error *err)
{
    AUTO_CLOSE int stream = exec_open(control, launch, &(struct exec_mode){ .logged = background }, err);
    if (stream < 0)
        return stream;
    if (background) {
        AUTO_FDS struct message_fds both = { { take_fd(&stream), fcntl(log, F_DUPFD_CLOEXEC, 0) }, 2 };
        return control_call(control, CONTROL_OP("record"), &both, err);
    }
    AUTO_BUF struct buf output = { 0 };
    int status = collect(stream, &output, err);
    int r = write_all(log, output.data, output.len);
    if (status != 0)
        return status < 0 ? status : report_status(status, &output, err);
    return r < 0 ? error_code(err, r, "cannot keep its output") : 0;
}

static int open_log(int dir, const char *stage, size_t number, const char *title, struct error *err)
{
    AUTO_FREE char *path = xasprintf(LOGS "/%s-%05zu", stage, number);
    AUTO_FREE char *shown = text_printable(title);
    AUTO_FREE char *heading = xasprintf("%s\n", shown);
    mkdirat(dir, LOGS, 0700);
    AUTO_CLOSE int log = openat(dir, path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int r = log < 0 ? negative_errno() : write_all(log, heading, strlen(heading));
    return r < 0 ? error_code(err, r, "cannot keep its output") : take_fd(&log);
}

/* Those of an earlier composition. Install hooks run once, so when it has none, theirs go at its first start. */
static void remove_logs(int dir, const char *stage, size_t kept)
{
    for (size_t number = kept;; number++) {
        AUTO_FREE char *path = xasprintf(LOGS "/%s-%05zu", stage, number);
        if (unlinkat(dir, path, 0) < 0)
            return;
    }
}

int hooks_run(const struct sandbox *sandbox, const char *stage, int dir, int control, struct error *err)
{
    bool installs = streq(stage, "install");
    remove_logs(dir, stage, 0);
    if (!installs)
        remove_logs(dir, "install", json_array_size(hooks_of(sandbox->plan, "install")));
    JSON_EACH(hook, hooks_of(sandbox->plan, stage)) {
        const char *at = json_get_text(hook, "at"), *description = json_get_text(hook, "description");
        AUTO_FREE char *title = xasprintf("hook %s of the Kit %s%s%s%s", at, json_get_text(hook, "kit"),
                                          *description ? " (" : "", description, *description ? ")" : "");
        if (installs && isatty(STDERR_FILENO))
            notice("running %s", title);
        AUTO_LAUNCH struct launch launch = { 0 };
        AUTO_CLOSE int log = open_log(dir, stage, hook_index, title, err);
        int r = log < 0 ? log : prepare(sandbox, hook, installs, title, &launch, err);
        if (r >= 0)
            r = run_hook(&launch, json_get_bool(hook, "background"), control, log, err);
        if (r < 0)
            return error_wrap(err, r, "%s failed", title);
    }
    return 0;
}

int hooks_run_service(const struct launch *launch, const char *name, int dir, int control, struct error *err)
{
    AUTO_CLOSE int log = open_log(dir, name, 0, name, err);
    return log < 0 ? log : run_hook(launch, true, control, log, err);
}

int hooks_read_logs(int dir, json_t **ret, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    AUTO_JSON json_t *logs = json_array();
    list_dir_at(dir, LOGS, &names);
    STRV_EACH(name, &names) {
        AUTO_FREE char *path = xasprintf(LOGS "/%s", name);
        AUTO_BUF struct buf text = { 0 };
        int r = read_file_at(dir, path, (size_t)HOOK_LOG_LIMIT * 2, &text);
        if (r < 0)
            return error_code(err, r, "cannot read the hook log %s", name);
        struct slice rest = buf_slice(&text), heading = rest;
        slice_take_field(&rest, '\n', &heading);
        AUTO_FREE char *hook = printable(heading), *output = printable(rest);
        json_array_append_new(logs, json_pack("{s:s, s:s}", "hook", hook, "output", output));
    }
    *ret = take_ptr(&logs);
    return 0;
}
