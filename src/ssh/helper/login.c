#include "ssh/helper/login.h"

#include <signal.h>
#include <sys/prctl.h>

#include "base/alloc.h"
#include "base/process.h"
#include "caps/launch.h"
#include "control/control.h"
#include "sandbox/attach.h"
#include "sandbox/kitbox.h"
#include "ssh/block.h"
#include "wire/preferences.h"

void login_free(struct login *login)
{
    free(login->sandbox_id);
    free(login->sandbox_name);
    free(login->user);
    free(login->shell);
    free(login->home);
    close_fd(&login->control);
}

/* Editors put host names in lower case, so one that no sandbox has exactly stands for the only one that is like it. */
static int find_sandbox(const char *host, struct sandbox *ret, struct error *err)
{
    const char *suffix = strrchr(host, '.');
    /* A `Match final` has ssh read its config again for an alias's HostName. We then get the alias, which names no sandbox. */
    if (!suffix || (strcasecmp(suffix, ".kitbox") != 0 && strcasecmp(suffix, ".sbx") != 0))
        return error_set(err, -EINVAL, "'%s' is an alias of a sandbox's host; connect to NAME.kitbox itself", host);
    AUTO_FREE char *wanted = xstrndup(host, (size_t)(suffix - host));
    AUTO_STRV struct strv names = { 0 };
    int r = sandbox_list_names(&names, err);
    if (r < 0)
        return r;
    if (strv_contains(&names, wanted))
        return kitbox_find(wanted, ret, err);
    const char *alike = NULL;
    STRV_EACH(name, &names) {
        if (strcasecmp(name, wanted) != 0)
            continue;
        if (alike)
            return error_set(err, -EINVAL, "'%s' could be sandbox '%s' or '%s'; give its capitals, or its id", wanted,
                             alike, name);
        alike = name;
    }
    return kitbox_find(alike ?: wanted, ret, err);
}

static int ask_init(const struct sandbox *sandbox, const char *user, int control, json_t **ret, struct error *err)
{
    AUTO_LAUNCH struct launch launch = { 0 };
    int r = launch_prepare(sandbox, user, NULL, &launch, err);
    if (r < 0)
        return r;
    json_t *request =
        json_pack("{s:s, s:s, s:s*}", "op", "login", "user", launch.user, "home", json_get_str(launch.env, "HOME"));
    AUTO_CLOSE int stream = control_send_to_init(control, request, err);
    if (stream < 0)
        return stream;
    return message_receive_reply(stream, "the sandbox's init", ret, NULL, err);
}

/* In a child, which hands the result and the connection over on `parent`. */
static int enter(const char *host, const char *user, int parent, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = find_sandbox(host, &sandbox, err);
    if (r < 0)
        return r;
    int control = attach_sandbox(&sandbox, &(struct attach_mode){ 0 }, err);
    if (control < 0)
        return control;
    AUTO_FDS struct message_fds fds = { { control }, 1 };
    AUTO_JSON json_t *account = NULL;
    r = ask_init(&sandbox, user, control, &account, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *result = json_pack("{s:s, s:s, s:s, s:s}", "id", sandbox.id, "name", sandbox.name, "shell",
                                         json_get_text(account, "shell"), "home", json_get_text(account, "home"));
    r = message_send(parent, result, &fds);
    return r < 0 ? error_code(err, r, "cannot hand the sandbox over") : 0;
}

int login_open(const char *host, const char *user, struct login *ret, struct error *err)
{
    if (!is_plain_name(user, "-_.:$"))
        return error_set(err, -EINVAL, "'%s' is no user name", user);
    if (streq(user, SSH_DEFAULT_USER))
        user = NULL;
    AUTO_CLOSE int ours = -1, theirs = -1;
    int r = make_socket_pair(&ours, &theirs, err);
    if (r < 0)
        return r;
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "cannot fork");
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        r = enter(host, user, theirs, err);
        _exit(r < 0 && message_send_result(theirs, r, err) < 0);
    }

    close_fd(&theirs);
    AUTO_JSON json_t *result = NULL;
    AUTO_FDS struct message_fds fds = { 0 };
    r = message_receive_reply(ours, "a helper process", &result, &fds, err);
    spawn_wait(pid);
    if (r < 0)
        return r;
    if (fds.count != 1)
        return error_set(err, -EBADMSG, "cannot take the sandbox over");
    *ret = (struct login){
        .sandbox_id = xstrdup(json_get_text(result, "id")),
        .sandbox_name = xstrdup(json_get_text(result, "name")),
        .user = user ? xstrdup(user) : NULL,
        .shell = xstrdup(json_get_text(result, "shell")),
        .home = xstrdup(json_get_text(result, "home")),
        .control = take_fd(&fds.fd[0]),
    };
    return 0;
}
