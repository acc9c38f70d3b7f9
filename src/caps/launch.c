#include "caps/launch.h"

#include "base/alloc.h"
#include "base/netplan.h"
#include "caps/table.h"
#include "compose/environment.h"
#include "compose/plan.h"
#include "trust/environment.h"
#include "workspace/workspace.h"

static void set_proxy_variables(const struct sandbox *sandbox, json_t *env)
{
    AUTO_FREE char *hostname = sandbox_hostname(sandbox);
    AUTO_JSON json_t *proxy = json_sprintf("http://%s:%d", NET_GATEWAY_NAME, NET_PROXY_PORT);
    /* Only forms that every client can parse. The proxy sends other spellings back in (proxy/inside.h). */
    AUTO_JSON json_t *direct =
        json_sprintf("localhost,127.0.0.1,::1,%s,%s,0.0.0.0,.localhost", hostname, NET_SANDBOX_V4);
    json_object_update_new(env, json_pack("{s:O, s:O, s:O, s:O, s:O, s:O}", "HTTP_PROXY", proxy, "http_proxy", proxy,
                                          "HTTPS_PROXY", proxy, "https_proxy", proxy, "NO_PROXY", direct, "no_proxy",
                                          direct));
}

/* No override changes these, or adds one that the plan left out (sbx@1). */
static void restore_identity(const json_t *planned, json_t *env)
{
    static const char *const names[] = { "IS_SANDBOX", "SANDBOX_ID", "SANDBOX_NAME", "WORKSPACE_DIR" };
    TABLE_EACH(name, names) {
        json_t *value = json_object_get(planned, *name);
        if (value)
            json_object_set(env, *name, value);
        else
            json_object_del(env, *name);
    }
}

static const char *start_folder(const json_t *plan)
{
    const char *workspace = json_get_str(json_object_get(plan, "env"), "WORKSPACE_DIR");
    const char *workdir = json_get_text(json_object_get(plan, "image"), "WorkingDir");
    return workspace ?: workdir[0] == '/' ? workdir : NULL;
}

int launch_prepare(const struct sandbox *sandbox, const char *user, const json_t *overrides, struct launch *ret,
                   struct error *err)
{
    return launch_prepare_in("runtime", sandbox, user, overrides, ret, err);
}

int launch_prepare_in(const char *phase, const struct sandbox *sandbox, const char *user, const json_t *overrides,
                      struct launch *ret, struct error *err)
{
    AUTO_SETUP struct setup setup = { 0 };
    int r = caps_setup(sandbox, phase, SETUP_COMMANDS, &setup, err);
    if (r < 0)
        return r;

    json_t *planned = json_object_get(sandbox->plan, "env");
    const char *usual_user = sandbox->settings.user.spec;
    AUTO_JSON json_t *env = json_pack("{s:s, s:s}", "PATH", STANDARD_PATH, "BASH_ENV", "/etc/sandbox-persistent.sh");
    json_object_update(env, planned);
    if (user && !streq(user, usual_user))
        json_object_del(env, "HOME");
    set_proxy_variables(sandbox, env);
    json_object_update(env, setup.variables);
    json_object_update(env, sandbox->settings.env);
    json_object_update(env, (json_t *)overrides);
    trust_environment(env);
    restore_identity(planned, env);

    *ret = (struct launch){
        .sandbox = sandbox,
        .env = take_ptr(&env),
        .user = user ?: usual_user,
        .cwd = start_folder(sandbox->plan),
        .workspaces = workspaces_inside(sandbox),
    };
    STRV_EACH(word, &setup.wrapper)
        strv_add(&ret->wrapper, word);
    return 0;
}

/* The workload's own commands start with the setup's wrapper, and those that a user types do not. */
static void add_wrapper(struct launch *launch)
{
    STRV_EACH(word, &launch->wrapper)
        strv_add(&launch->argv, word);
    launch->wrapped = launch->wrapper.len;
}

int launch_add_workload(const struct sandbox *sandbox, const struct invocation *invocation, const struct strv *args,
                        struct launch *launch, struct error *err)
{
    add_wrapper(launch);
    return verbs_command(sandbox->plan, invocation, args, &launch->argv, err);
}

void launch_add_command(const json_t *command, struct launch *launch)
{
    add_wrapper(launch);
    json_to_strv(command, &launch->argv);
}
