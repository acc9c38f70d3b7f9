#include "caps/table.h"

#include "base/alloc.h"
#include "caps/rows.h"
#include "compose/narrow.h"
#include "kit/capability.h"

/*
 * Types are called in this order. It matters in a few places: a later file or variable replaces an earlier one, the
 * secrets are forgotten before storage asks whether a name still holds anything, and the Docker engine starts last.
 */
static const struct cap_type *const rows[] = {
    &cap_sbx,          &cap_lifecycle,    &cap_agent_context,  &cap_credential, &cap_git_identity,
    &cap_agent_skills, &cap_agent_skill,  &cap_storage,        &cap_port,       &cap_host_port,
    &cap_resources,    &cap_long_running, &cap_kit_registry,   &cap_ssh_agent,  &cap_privileged,
    &cap_usb_device,   &cap_dockerd,      &cap_network_policy, &cap_acp,        &cap_agent_sessions,
};

const struct cap_type *caps_find(const char *type)
{
    TABLE_EACH(row, rows)
        TABLE_EACH(name, (*row)->types)
            if (streq(*name, type))
                return *row;
    return NULL;
}

void caps_list(enum isolation isolation, struct strv *types)
{
    TABLE_EACH(row, rows)
        TABLE_EACH(name, (*row)->types)
            if (*name && (!(*row)->needs_vm || isolation == ISOLATION_VM))
                strv_add(types, *name);
    strv_sort_unique(types);
}

void caps_programs(struct strv *programs)
{
    TABLE_EACH(row, rows)
        if ((*row)->program && !strv_contains(programs, (*row)->program))
            strv_add(programs, (*row)->program);
}

bool caps_options_at(size_t index, const struct option **ret)
{
    if (index >= ARRAY_LEN(rows))
        return false;
    *ret = rows[index]->options;
    return true;
}

int caps_reject(const struct strv *given, struct settings *settings, struct error *err)
{
    AUTO_STRV struct strv types = { 0 };
    STRV_EACH(name, given) {
        if (given->len == 1 && streq(name, "none"))
            break;
        AUTO_FREE char *type = xasprintf("%s%s", strchr(name, '/') ? "" : SANDBOX_TYPE(""), name);
        if (!capability_find(type)) {
            AUTO_FREE char *hint = capability_suggestion(type);
            return error_set(err, -EINVAL, "--reject-capability: kitbox does not know the type %s%s", type, hint);
        }
        strv_add(&types, type);
    }
    strv_sort_unique(&types);
    strv_free(&settings->rejected);
    settings->rejected = types;
    types = (struct strv){ 0 };
    return 0;
}

char *caps_refuse(const struct cap_request *request)
{
    if (strv_contains(&request->settings->rejected, request->type))
        return xstrdup("--reject-capability turns it down");
    const struct cap_type *row = caps_find(request->type);
    if (!row)
        return xstrdup("this kitbox does not enforce it; use a Kit that does not require it");
    if (row->needs_vm && request->settings->isolation != ISOLATION_VM)
        return xstrdup("it needs a kernel of its own, and ns shares the host's; use --isolation vm");
    return row->refuse ? row->refuse(request) : NULL;
}

int sandbox_check_plan(const struct sandbox *sandbox, struct error *err)
{
    int r = sandbox_check_format(sandbox, err);
    if (r < 0)
        return r;
    JSON_EACH(request, json_object_get(plan_in_full(sandbox->plan), "capabilities")) {
        const char *type = json_get_text(request, "type");
        if (!json_get_bool(request, "optional") && !caps_find(type))
            return error_refuse(err,
                                "sandbox '%s' requires %s, which this kitbox does not enforce; upgrade kitbox, or "
                                "choose other Kits with 'kitbox recreate %s'",
                                sandbox->name, type, sandbox->name);
    }
    return 0;
}

static bool applies(const struct cap_type *row, const struct sandbox *sandbox)
{
    TABLE_EACH(name, row->types)
        if (plan_capability(sandbox->plan, *name))
            return true;
    return row->without_kit;
}

/* A relay to the host that is published again on the host could be made to call itself, without end. */
static int check_not_published(const struct service *service, const json_t *ports, struct error *err)
{
    if (service->target_count == 0 || service->endpoint.transport == SERVICE_UNIX)
        return 0;
    const char *protocol = service->endpoint.transport == SERVICE_UDP ? "udp" : "tcp";
    JSON_EACH(port, ports)
        if (json_get_int(port, "sandboxPort") == service->endpoint.port &&
            streq(json_get_str(port, "protocol"), protocol))
            return error_refuse(err,
                                "port %u/%s in the sandbox is %s, so it cannot be published; leave one of them out",
                                service->endpoint.port, protocol, service->name);
    return 0;
}

static int check_services_of_phase(const struct sandbox *sandbox, const char *phase, struct error *err)
{
    AUTO_SETUP struct setup setup = { 0 };
    int r = caps_setup(sandbox, phase, SETUP_SERVICES | SETUP_SUPERVISION, &setup, err);
    if (r < 0)
        return r;
    LIST_EACH(service, &setup.services) {
        r = check_not_published(service, setup.ports, err);
        if (r < 0)
            return r;
    }
    return service_list_check(&setup.services, err);
}

int caps_check_endpoints(const struct sandbox *sandbox, struct error *err)
{
    int r = check_services_of_phase(sandbox, "install", err);
    return r < 0 ? r : check_services_of_phase(sandbox, "runtime", err);
}

int caps_review(const struct sandbox *draft, const json_t *previous, struct error *err)
{
    TABLE_EACH(row, rows) {
        int r = (*row)->review && applies(*row, draft) ? (*row)->review(draft, previous, err) : 0;
        if (r < 0)
            return r;
    }
    return caps_check_endpoints(draft, err);
}

int caps_pin(struct sandbox *draft, struct error *err)
{
    TABLE_EACH(row, rows) {
        int r = (*row)->pin && applies(*row, draft) ? (*row)->pin(draft, err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

static int contribute(const struct cap_type *row, const struct sandbox *sandbox, struct setup *setup, struct error *err)
{
    if (!row->observe)
        return row->contribute(sandbox, NULL, setup, err);
    AUTO_FREE void *facts = xcalloc(1, row->facts_size);
    int r = row->observe(sandbox, setup, facts, err);
    if (r >= 0)
        r = row->contribute(sandbox, facts, setup, err);
    if (row->free_facts)
        row->free_facts(facts);
    return r;
}

int caps_setup(const struct sandbox *sandbox, const char *phase, unsigned parts, struct setup *setup, struct error *err)
{
    *setup = setup_new(phase, parts);
    TABLE_EACH(row, rows) {
        int r = ((*row)->parts & parts) && applies(*row, sandbox) ? contribute(*row, sandbox, setup, err) : 0;
        if (r < 0)
            return r;
    }
    STRV_EACH(text, &setup->notices)
        notice("%s", text);
    return 0;
}

int caps_prepare(const struct sandbox *sandbox, struct error *err)
{
    TABLE_EACH(row, rows) {
        int r = (*row)->prepare && applies(*row, sandbox) ? (*row)->prepare(sandbox, err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

int caps_started(const struct sandbox *sandbox, int dir, const struct isolate *isolate, struct error *err)
{
    TABLE_EACH(row, rows) {
        int r = (*row)->started && applies(*row, sandbox) ? (*row)->started(sandbox, dir, isolate, err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

int caps_start(const struct boot *boot, struct error *err)
{
    TABLE_EACH(row, rows) {
        int r = (*row)->start && applies(*row, boot->sandbox) ? (*row)->start(boot, err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

json_t *caps_live_settings(const struct settings *settings)
{
    json_t *values = json_array();
    TABLE_EACH(row, rows)
        if ((*row)->live_setting)
            json_array_append_new(values, (*row)->live_setting(settings));
    return values;
}

void caps_describe(const struct sandbox *sandbox, json_t *description)
{
    TABLE_EACH(row, rows)
        if ((*row)->describe && applies(*row, sandbox))
            (*row)->describe(sandbox, description);
}

int caps_undo(const struct sandbox *sandbox, struct error *err)
{
    TABLE_EACH(row, rows) {
        int r = (*row)->undo ? (*row)->undo(sandbox, err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

int caps_forget(const struct sandbox *sandbox, struct error *err)
{
    TABLE_EACH(row, rows) {
        int r = (*row)->forget ? (*row)->forget(sandbox, err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}
