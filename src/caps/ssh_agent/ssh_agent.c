#include "caps/ssh_agent/ssh_agent.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/env.h"
#include "base/fs.h"
#include "caps/rows.h"
#include "caps/ssh_agent/helper/journal.h"
#include "compose/plan.h"
#include "store/paths.h"

/* /dev is a tmpfs, so the socket never gets into a saved root. */
#define SOCKET_FORMAT "/dev/ssh-agent-%s"

enum {
    CLIENT_LIMIT = 64,
};

/* What the service needs to know of the host. */
struct facts {
    char *socket;  /* of the backing agent; null without one */
    char *trouble; /* why that does not answer, or null */
    struct strv known_hosts;
    struct strv writable_known_hosts; /* which the sandbox could change, and which so do not count */
};

const char *ssh_agent_socket(const struct settings *settings)
{
    const char *chosen = settings->ssh.agent, *inherited = env_text(ENV_SSH_AUTH_SOCK);
    if (chosen)
        return streq(chosen, "none") ? NULL : chosen;
    return inherited[0] == '/' ? inherited : settings->ssh.agent_at_create;
}

/* Returns a negative errno unless something listens there. It does not wait: a full queue is an agent's too. */
static int probe(const char *path)
{
    /* By way of a descriptor, because the path may not fit in an address. */
    AUTO_CLOSE int place = open(path, O_PATH | O_CLOEXEC);
    if (place < 0)
        return negative_errno();
    AUTO_CLOSE int sock = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (sock < 0)
        return negative_errno();
    struct sockaddr_un address = { .sun_family = AF_UNIX };
    snprintf(address.sun_path, sizeof address.sun_path, "%s", FD_PATH(place));
    if (connect(sock, (struct sockaddr *)&address, sizeof address) < 0 && errno != EAGAIN)
        return negative_errno();
    return 0;
}

/* Why no agent can be offered on `socket`, or null. */
static char *ssh_agent_refusal(const char *socket)
{
    if (!socket)
        return xstrdup("no SSH agent is offered; start one and set SSH_AUTH_SOCK, or pass --ssh-agent SOCKET");
    int r = probe(socket);
    if (r < 0)
        return xasprintf("no SSH agent answers on %s (%s); start one, or pass --ssh-agent SOCKET", socket,
                         strerror(-r));
    return NULL;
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

/* The sandbox can write such a file when ~/.ssh links into a workspace, for example. */
static void observe_known_hosts_file(const struct settings *settings, const char *path, struct facts *facts)
{
    AUTO_FREE char *folder = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    if (workspace_holding(settings, path, true) || workspace_holding(settings, folder, true)) {
        strv_add(&facts->writable_known_hosts, path);
        return;
    }
    AUTO_FREE char *real = realpath(path, NULL);
    strv_add(&facts->known_hosts, real ?: path);
}

static void observe_known_hosts(const struct settings *settings, struct facts *facts)
{
    if (settings->ssh.known_hosts) {
        observe_known_hosts_file(settings, settings->ssh.known_hosts, facts);
        return;
    }
    AUTO_FREE char *own = xasprintf("%s/.ssh/known_hosts", dir_home());
    observe_known_hosts_file(settings, own, facts);
    observe_known_hosts_file(settings, "/etc/ssh/ssh_known_hosts", facts);
}

static int observe(const struct sandbox *sandbox, const struct setup *setup, void *found, UNUSED struct error *err)
{
    const json_t *config = config_for(sandbox, setup->phase);
    if (!config || !(setup->parts & SETUP_SERVICES))
        return 0;
    struct facts *facts = found;
    const char *socket = ssh_agent_socket(&sandbox->settings);
    facts->socket = socket ? xstrdup(socket) : NULL;
    facts->trouble = ssh_agent_refusal(socket);
    if (json_object_get(config, "authenticate"))
        observe_known_hosts(&sandbox->settings, facts);
    return 0;
}

static void free_facts(void *found)
{
    struct facts *facts = found;
    free(facts->socket);
    free(facts->trouble);
    strv_free(&facts->known_hosts);
    strv_free(&facts->writable_known_hosts);
}

/* What helper/filter.h calls a grant. */
static json_t *grant_for(const struct settings *settings, const json_t *config)
{
    json_t *grant = json_deep_copy(config);
    if (settings->ssh.keys.len > 0)
        json_object_set_new(grant, "keys", json_from_strv(&settings->ssh.keys));
    if (settings->ssh.confirm)
        json_object_set_new(grant, "confirm", json_true());
    if (settings->ssh.until.is_set)
        json_object_set_new(grant, "until", json_integer(settings->ssh.until.value));
    return grant;
}

static void add_facts(const struct facts *facts, struct service *service)
{
    /* No file has the empty path, so without an agent every connection fails. */
    service->targets[0] = (struct service_address){ SERVICE_UNIX, .path = xstrdup(facts->socket ?: "") };
    service->target_count = 1;
    STRV_EACH(path, &facts->known_hosts)
        strv_add(&service->files, path);
    service->paths_are_found = true;

    if (facts->trouble)
        strv_add_owned(&service->warnings, xasprintf("signing will fail: %s", facts->trouble));
    STRV_EACH(path, &facts->writable_known_hosts)
        strv_add_owned(&service->warnings,
                       xasprintf("the sandbox can change %s, so no SSH login is granted on its word", path));
}

static int contribute(const struct sandbox *sandbox, const void *facts, struct setup *setup, UNUSED struct error *err)
{
    const json_t *config = config_for(sandbox, setup->phase);
    if (!config)
        return 0;
    json_object_set_new(setup->variables, "SSH_AUTH_SOCK", json_sprintf(SOCKET_FORMAT, setup->phase));
    if (!(setup->parts & SETUP_SERVICES))
        return 0;
    struct service service = {
        .name = xstrdup("the SSH agent"),
        .program = cap_ssh_agent.program,
        .endpoint = { SERVICE_UNIX, .path = xasprintf(SOCKET_FORMAT, setup->phase) },
        .client_limit = CLIENT_LIMIT,
        .config = grant_for(&sandbox->settings, config),
        .journal = SSH_AGENT_LOG_FILE,
    };
    if (sandbox->settings.ssh.confirm)
        service.question = xasprintf("Let sandbox '%s' sign with your SSH key?", sandbox->name);
    add_facts(facts, &service);
    LIST_ADD(&setup->services, service);
    return 0;
}

/* A later --ssh-for renews the grant. */
static json_t *live_setting(const struct settings *settings)
{
    return settings->ssh.until.is_set ? json_integer(settings->ssh.until.value) : json_null();
}

static char *refuse(const struct cap_request *request)
{
    return ssh_agent_refusal(ssh_agent_socket(request->settings));
}

const struct cap_type cap_ssh_agent = {
    .types = { SANDBOX_TYPE("ssh-agent@1") },
    .without_kit = true,
    .program = "kitbox-ssh-agent",
    .options = ssh_agent_options,
    .refuse = refuse,
    .parts = SETUP_COMMANDS | SETUP_SERVICES,
    .observe = observe,
    .facts_size = sizeof(struct facts),
    .free_facts = free_facts,
    .contribute = contribute,
    .prepare = check_workspaces,
    .live_setting = live_setting,
};
