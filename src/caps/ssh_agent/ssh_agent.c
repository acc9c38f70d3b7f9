#include "caps/ssh_agent/ssh_agent.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/fs.h"
#include "caps/rows.h"
#include "caps/ssh_agent/backing.h"
#include "compose/plan.h"
#include "control/control.h"

/* /dev is a tmpfs, so the socket never gets into a saved root. */
#define SOCKET_FORMAT "/dev/ssh-agent-%s"

enum {
    CONNECT_PATIENCE_S = 5,
    INIT_PATIENCE_S = 60,
};

const char *ssh_agent_socket(const struct settings *settings)
{
    const char *chosen = settings->ssh.agent, *inherited = env_text(ENV_SSH_AUTH_SOCK);
    if (chosen)
        return streq(chosen, "none") ? NULL : chosen;
    return inherited[0] == '/' ? inherited : settings->ssh.agent_at_create;
}

char *ssh_agent_refusal(const char *socket)
{
    if (!socket)
        return xstrdup("no SSH agent is offered; start one and set SSH_AUTH_SOCK, or pass --ssh-agent SOCKET");
    AUTO_CLOSE int agent = backing_connect(socket, CONNECT_PATIENCE_S);
    return agent >= 0 ? NULL
                      : xasprintf("no SSH agent answers on %s (%s); start one, or pass --ssh-agent SOCKET", socket,
                                  strerror(-agent));
}

static const struct workspace *workspace_holding(const struct settings *settings, const char *path, bool writable_only)
{
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    LIST_EACH(workspace, &settings->workspaces)
        if (real && path_is_within(real, workspace->path) && !(writable_only && workspace->read_only))
            return workspace;
    return NULL;
}

/* Through such a workspace, any sandbox would reach the agent unfiltered, whether or not a Kit asks for it. */
static int check_workspaces(const struct sandbox *sandbox, struct error *err)
{
    const struct settings *settings = &sandbox->settings;
    const char *const sockets[] = { ssh_agent_socket(settings), env_get(ENV_SSH_AUTH_SOCK) };
    TABLE_EACH(path, sockets) {
        const struct workspace *workspace = workspace_holding(settings, *path, false);
        if (workspace)
            return error_refuse(err, "workspace %s holds your SSH agent's socket %s; share a folder without it",
                                workspace->path, *path);
    }
    return 0;
}

static const json_t *config_for(const struct sandbox *sandbox, const char *phase)
{
    JSON_EACH(request, json_object_get(sandbox->plan, "capabilities")) {
        const json_t *config = json_object_get(request, "config");
        if (streq(json_get_str(request, "type"), SANDBOX_TYPE("ssh-agent@1")) &&
            json_has_str(json_object_get(config, "phase"), phase))
            return config;
    }
    return NULL;
}

bool ssh_agent_is_granted(const struct sandbox *sandbox, const char *phase)
{
    return config_for(sandbox, phase);
}

static int contribute(const struct sandbox *sandbox, UNUSED const void *facts, struct setup *setup,
                      UNUSED struct error *err)
{
    if (config_for(sandbox, setup->phase))
        json_object_set_new(setup->variables, "SSH_AUTH_SOCK", json_sprintf(SOCKET_FORMAT, setup->phase));
    return 0;
}

/* By their real paths, and without those that the sandbox could write, as when ~/.ssh links into a workspace. */
static json_t *known_hosts_files(const struct settings *settings)
{
    AUTO_FREE char *own = xasprintf("%s/.ssh/known_hosts", dir_home());
    const char *chosen = settings->ssh.known_hosts;
    const char *const places[] = { chosen ?: own, chosen ? NULL : "/etc/ssh/ssh_known_hosts", NULL };
    json_t *files = json_array();
    for (const char *const *place = places; *place; place++) {
        const char *path = *place;
        AUTO_FREE char *folder = xstrndup(path, (size_t)(strrchr(path, '/') - path)), *real = realpath(path, NULL);
        if (workspace_holding(settings, path, true) || workspace_holding(settings, folder, true))
            notice("warning: the sandbox can change %s, so no SSH login is granted on its word", path);
        else
            json_array_append_new(files, json_string(real ?: path));
    }
    return files;
}

static json_t *grant_for(const struct sandbox *sandbox, const json_t *config)
{
    const struct settings *settings = &sandbox->settings;
    json_t *grant = json_deep_copy(config);
    json_object_set_new(grant, "sandbox", json_string(sandbox->name));
    if (settings->ssh.keys.len > 0)
        json_object_set_new(grant, "keys", json_from_strv(&settings->ssh.keys));
    if (settings->ssh.confirm)
        json_object_set_new(grant, "confirm", json_true());
    if (settings->ssh.until.is_set)
        json_object_set_new(grant, "until", json_integer(settings->ssh.until.value));
    json_object_set_new(grant, "socket", json_string(ssh_agent_socket(settings)));
    if (json_object_get(config, "authenticate"))
        json_object_set_new(grant, "knownHosts", known_hosts_files(settings));
    return grant;
}

int ssh_agent_open(const struct sandbox *sandbox, int control, const char *phase, struct error *err)
{
    const json_t *config = config_for(sandbox, phase);
    if (!config)
        return 0;
    AUTO_FREE char *trouble = ssh_agent_refusal(ssh_agent_socket(&sandbox->settings));
    if (trouble)
        notice("warning: signing will fail: %s", trouble);
    json_t *request = json_pack("{s:s, s:o}", "op", "agent", "path", json_sprintf(SOCKET_FORMAT, phase));
    AUTO_CLOSE int stream = control_ask_init(control, request, INIT_PATIENCE_S, err);
    if (stream < 0)
        return stream;
    AUTO_FDS struct message_fds fds = { { take_fd(&stream) }, 1 };
    return control_call(control, json_pack("{s:s, s:o}", "op", "ssh-agent", "grant", grant_for(sandbox, config)), &fds,
                        err);
}

static char *refuse(const struct cap_request *request)
{
    return ssh_agent_refusal(ssh_agent_socket(request->settings));
}

static int start(const struct boot *boot, struct error *err)
{
    return ssh_agent_open(boot->sandbox, boot->control, boot->phase, err);
}

const struct cap_type cap_ssh_agent = {
    .types = { SANDBOX_TYPE("ssh-agent@1") },
    .without_kit = true,
    .refuse = refuse,
    .parts = SETUP_COMMANDS,
    .contribute = contribute,
    .prepare = check_workspaces,
    .start = start,
};
