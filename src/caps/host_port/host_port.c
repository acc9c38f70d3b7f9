/*
 * host-port@1: one service on the host's loopback, at a port on the sandbox's. Each request in a plan has `host`,
 * `container`, `transport` and `family`, and becomes a service of its own, whose helper can be connected to nothing else.
 */
#include "caps/rows.h"

enum {
    CONNECTION_LIMIT = 128, /* for each TCP mapping; further clients wait */
};

static struct service service_for(const json_t *config)
{
    enum service_transport transport = streq(json_get_str(config, "transport"), "udp") ? SERVICE_UDP : SERVICE_TCP;
    uint16_t host = (uint16_t)json_get_int(config, "host");
    struct service service = {
        .name = xasprintf("the relay to the host's port %u", host),
        .program = cap_host_port.program,
        .endpoint = { transport, (uint16_t)json_get_int(config, "container") },
        .client_limit = CONNECTION_LIMIT,
    };
    const char *family = json_get_text(config, "family");
    if (streq(family, "ipv4") || streq(family, "dual"))
        service.targets[service.target_count++] = (struct service_address){ transport, host };
    if (streq(family, "ipv6") || streq(family, "dual"))
        service.targets[service.target_count++] = (struct service_address){ transport, host, .ipv6 = true };
    return service;
}

/* The start would refuse a port that kitbox listens on, too. Refusing it here lets an optional request be skipped. */
static char *refuse(const struct cap_request *request)
{
    if (request->settings->offline)
        return xstrdup("--offline makes nothing reachable, and so no service of the host; drop that option");
    AUTO_SERVICES service_list alone = { 0 };
    LIST_ADD(&alone, service_for(request->config));
    AUTO_ERROR struct error err = { 0 };
    return service_list_check(&alone, &err) < 0 ? take_ptr(&err.message) : NULL;
}

static int contribute(const struct sandbox *sandbox, UNUSED const void *facts, struct setup *setup,
                      UNUSED struct error *err)
{
    REQUESTS_EACH(request, sandbox->plan, SANDBOX_TYPE("host-port@1"))
        LIST_ADD(&setup->services, service_for(json_object_get(request, "config")));
    return 0;
}

const struct cap_type cap_host_port = {
    .types = { SANDBOX_TYPE("host-port@1") },
    .program = "kitbox-host-port",
    .refuse = refuse,
    .parts = SETUP_SERVICES,
    .contribute = contribute,
};
