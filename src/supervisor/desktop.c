#include "supervisor/desktop.h"

#include <signal.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/process.h"
#include "base/syscalls.h"
#include "sandbox/blocked/notifier.h"
#include "supervisor/service_watch.h"
#include "workspace/exposure.h"

#define SERVICE "org.freedesktop.Notifications"
#define OBJECT "/org/freedesktop/Notifications"

static struct {
    pid_t pid; /* 0 when none runs */
    struct watch *ended;
} client;

static bool is_beyond_sandboxes(const char *folder, const char *path)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_FREE char *real = NULL;
    return folder[0] == '/' && !exposure_touches(path) && exposure_resolve(path, true, &real, &ignored) == 0;
}

/*
 * The sandbox chooses the moment at which this program runs on the host, and the user's PATH may name a folder of its
 * workspace, such as .venv/bin. So a program that a sandbox could have written, or linked to, is passed over.
 */
static char *find_program(const char *name)
{
    struct slice rest = slice_of(env_get(ENV_PATH) ?: "/usr/bin:/bin");
    for (struct slice item; slice_take_field(&rest, ':', &item);) {
        AUTO_FREE char *folder = slice_dup(item);
        AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
        if (access(path, X_OK) == 0 && is_beyond_sandboxes(folder, path))
            return realpath(path, NULL);
    }
    return NULL;
}

static bool has_session_bus(void)
{
    if (env_nonempty(ENV_DBUS_SESSION_BUS_ADDRESS))
        return true;
    AUTO_FREE char *bus = xasprintf("%s/bus", env_text(ENV_XDG_RUNTIME_DIR));
    return env_nonempty(ENV_XDG_RUNTIME_DIR) && access(bus, F_OK) == 0;
}

/* For the same reason, it gets none of the variables that say where programs and libraries are found. */
static void make_environment(struct strv *env)
{
    static const enum env_variable passed[] = { ENV_DBUS_SESSION_BUS_ADDRESS, ENV_XDG_RUNTIME_DIR, ENV_HOME };
    strv_add(env, "PATH=/usr/local/bin:/usr/bin:/bin");
    TABLE_EACH(variable, passed)
        if (env_get(*variable))
            strv_add_owned(env, xasprintf("%s=%s", env_name(*variable), env_text(*variable)));
}

static void on_ended(UNUSED void *context)
{
    desktop_end();
}

/* `words` end with a null, and the first is the program's name. False if the host lacks it. */
static bool start(uv_loop_t *loop, const char *const *words)
{
    AUTO_FREE char *program = find_program(words[0]);
    if (!program)
        return false;
    AUTO_STRV struct strv argv = { 0 }, env = { 0 };
    strv_add(&argv, program);
    while (*++words)
        strv_add(&argv, *words);
    make_environment(&env);
    struct spawn spawn = {
        .argv = (const char *const *)argv.items,
        .env = (const char *const *)env.items,
        .fds = (const int[]){ -1, -1, -1 },
        .fd_count = 3,
        .new_session = true,
    };
    AUTO_ERROR struct error ignored = { 0 };
    if (spawn_process(&spawn, &client.pid, &ignored) < 0) {
        client.pid = 0;
        return false;
    }
    int process = sys_pidfd_open(client.pid);
    client.ended = process < 0 ? NULL : watch_readable(loop, process, on_ended, NULL);
    return true;
}

void desktop_notify(uv_loop_t *loop, const char *title, const char *body)
{
    desktop_end();
    AUTO_FREE char *text = notifier_plain_text(slice_of(body));
    if (start(loop, (const char *const[]){ "notify-send", "--app-name=kitbox", "--", title, text, NULL }))
        return;
    if (!has_session_bus())
        return;
    if (start(loop, (const char *const[]){ "busctl", "--user", "--", "call", SERVICE, OBJECT, SERVICE, "Notify",
                                           "susssasa{sv}i", "kitbox", "0", "", title, text, "0", "0", "-1", NULL }))
        return;
    /* gdbus reads each argument as a GVariant. */
    AUTO_FREE char *quoted_title = xasprintf("'%s'", title), *quoted_text = xasprintf("'%s'", text);
    start(loop, (const char *const[]){ "gdbus", "call", "--session", "--dest", SERVICE, "--object-path", OBJECT,
                                       "--method", "org.freedesktop.Notifications.Notify", "'kitbox'", "uint32 0", "''",
                                       quoted_title, quoted_text, "@as []", "@a{sv} {}", "int32 -1", NULL });
}

void desktop_end(void)
{
    watch_close(&client.ended);
    if (client.pid == 0)
        return;
    kill(client.pid, SIGKILL);
    spawn_wait(client.pid);
    client.pid = 0;
}
