#include "caps/service.h"

#include "base/netplan.h"

void service_clear(struct service *service)
{
    free(service->name);
    free(service->endpoint.path);
    json_decref(service->config);
    free(service->folder);
    TABLE_EACH(target, service->targets)
        free(target->path);
    strv_free(&service->files);
    free(service->question);
    strv_free(&service->warnings);
    *service = (struct service){ 0 };
}

void service_list_clear(service_list *services)
{
    LIST_EACH(service, services)
        service_clear(service);
    free(services->items);
    *services = (service_list){ 0 };
}

static char *copy_text(const char *text)
{
    return text ? xstrdup(text) : NULL;
}

static struct strv copy_texts(const struct strv *texts)
{
    struct strv copy = { 0 };
    STRV_EACH(text, texts)
        strv_add(&copy, text);
    return copy;
}

struct service service_copy(const struct service *service)
{
    struct service copy = *service;
    copy.name = copy_text(service->name);
    copy.endpoint.path = copy_text(service->endpoint.path);
    copy.config = json_deep_copy(service->config);
    copy.folder = copy_text(service->folder);
    TABLE_EACH(target, copy.targets)
        target->path = copy_text(target->path);
    copy.files = copy_texts(&service->files);
    copy.question = copy_text(service->question);
    copy.warnings = copy_texts(&service->warnings);
    return copy;
}

static bool same_text(const char *a, const char *b)
{
    return a == b || streq(a, b);
}

static bool same_texts(const struct strv *a, const struct strv *b)
{
    if (a->len != b->len)
        return false;
    for (size_t i = 0; i < a->len; i++)
        if (!streq(a->items[i], b->items[i]))
            return false;
    return true;
}

bool service_address_equal(const struct service_address *a, const struct service_address *b)
{
    return a->transport == b->transport && a->port == b->port && a->ipv6 == b->ipv6 && same_text(a->path, b->path);
}

static bool same_reach(const struct service *a, const struct service *b)
{
    bool any_path = a->paths_are_found && b->paths_are_found;
    if (a->target_count != b->target_count)
        return false;
    for (size_t i = 0; i < a->target_count; i++) {
        bool both_paths = a->targets[i].transport == SERVICE_UNIX && b->targets[i].transport == SERVICE_UNIX;
        if (!(any_path && both_paths) && !service_address_equal(&a->targets[i], &b->targets[i]))
            return false;
    }
    return any_path || same_texts(&a->files, &b->files);
}

bool service_equal(const struct service *a, const struct service *b)
{
    bool same_config = a->config == b->config || json_equal(a->config, b->config);
    return same_text(a->name, b->name) && same_text(a->program, b->program) &&
           service_address_equal(&a->endpoint, &b->endpoint) && a->client_limit == b->client_limit && same_config &&
           same_text(a->folder, b->folder) && same_reach(a, b) && same_text(a->journal, b->journal) &&
           same_text(a->question, b->question) && same_text(a->variable, b->variable);
}

char *service_address_text(const struct service_address *address)
{
    if (address->transport == SERVICE_UNIX)
        return xstrdup(address->path);
    return xasprintf("%s port %u", address->transport == SERVICE_UDP ? "UDP" : "TCP", address->port);
}

static int check_endpoint(const service_list *services, size_t index, struct error *err)
{
    const struct service *service = &services->items[index];
    AUTO_FREE char *endpoint = service_address_text(&service->endpoint);
    /* The proxy's and the resolver's other ports are at the gateway's address, and so in nobody's way. */
    if (service->endpoint.transport != SERVICE_UNIX && service->endpoint.port == NET_CAPTURE_PORT)
        return error_refuse(err, "%s cannot have %s in the sandbox, which kitbox itself listens on; choose another",
                            service->name, endpoint);
    for (size_t i = 0; i < index; i++)
        if (service_address_equal(&services->items[i].endpoint, &service->endpoint))
            return error_refuse(err, "%s and %s both need %s in the sandbox; give one of them another, or leave it out",
                                services->items[i].name, service->name, endpoint);
    return 0;
}

int service_list_check(const service_list *services, struct error *err)
{
    if (services->len > SERVICES_LIMIT)
        return error_refuse(err, "the sandbox would have %zu services of the host, and the limit is %d; grant it fewer",
                            services->len, SERVICES_LIMIT);
    for (size_t i = 0; i < services->len; i++) {
        int r = check_endpoint(services, i, err);
        if (r < 0)
            return r;
    }
    return 0;
}
