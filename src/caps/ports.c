#include "caps/ports.h"

#include <arpa/inet.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/netplan.h"
#include "caps/rows.h"
#include "compose/plan.h"
#include "control/control.h"
#include "store/paths.h"

enum {
    PORTS_FILE_LIMIT = 16 << 20,
};

struct range {
    uint64_t first, last;
};

struct port_spec {
    char host_ip[INET6_ADDRSTRLEN]; /* empty when not given */
    struct range host, sandbox;
    const struct protocol *protocol;
};

static const struct protocol {
    const char *word, *transport, *family, *loopback;
} protocols[] = {
    { "tcp", "tcp", "dual", "127.0.0.1" }, { "tcp4", "tcp", "ipv4", "127.0.0.1" }, { "tcp6", "tcp", "ipv6", "::1" },
    { "udp", "udp", "dual", "127.0.0.1" }, { "udp4", "udp", "ipv4", "127.0.0.1" }, { "udp6", "udp", "ipv6", "::1" },
};

/* Whoever reached that port would use the proxy, and with it the sandbox's credentials. */
#define OWN_PORT "port %d in a sandbox is kitbox's own; move the service to another"

static char *refuse(const struct cap_request *request)
{
    return json_get_int(request->config, "container") == NET_CAPTURE_PORT ? xasprintf(OWN_PORT, NET_CAPTURE_PORT)
                                                                          : NULL;
}

/* Takes what follows the last `separator`, or all, off the end. */
static struct slice take_last(struct slice *in, char separator)
{
    const char *at = memrchr(in->data, separator, in->len), *start = at ? at + 1 : in->data;
    struct slice last = { start, (size_t)(in->data + in->len - start) };
    in->len = at ? (size_t)(at - in->data) : 0;
    return last;
}

static bool parse_range(struct slice text, struct range *ret)
{
    bool is_range = memchr(text.data, '-', text.len);
    struct slice last = take_last(&text, '-');
    return slice_to_uint(is_range ? text : last, UINT16_MAX, &ret->first) &&
           slice_to_uint(last, UINT16_MAX, &ret->last) && ret->first <= ret->last && (ret->first > 0 || !is_range);
}

static bool parse_address(struct slice text, char ret[static INET6_ADDRSTRLEN])
{
    if (text.len > 2 && text.data[0] == '[' && text.data[text.len - 1] == ']')
        text = (struct slice){ text.data + 1, text.len - 2 };
    AUTO_FREE char *given = slice_is(text, "localhost") ? xstrdup("127.0.0.1") : slice_dup(text);
    int family = strchr(given, ':') ? AF_INET6 : AF_INET;
    struct in6_addr address;
    return inet_pton(family, given, &address) == 1 && inet_ntop(family, &address, ret, INET6_ADDRSTRLEN);
}

static int parse_spec(const char *text, struct port_spec *spec, struct error *err)
{
    struct slice rest = slice_of(text);
    struct slice word = strchr(text, '/') ? take_last(&rest, '/') : slice_of("tcp");
    TABLE_EACH(protocol, protocols)
        if (slice_is_nocase(word, protocol->word))
            spec->protocol = protocol;
    struct slice inside = take_last(&rest, ':'), outside = take_last(&rest, ':');
    if (!spec->protocol || !parse_range(inside, &spec->sandbox) || spec->sandbox.first == 0 ||
        (outside.len > 0 && !parse_range(outside, &spec->host)) ||
        (rest.len > 0 && !parse_address(rest, spec->host_ip)))
        return error_set(err, -EINVAL,
                         "'%s' is not [[HOST_IP:]HOST_PORT:]SANDBOX_PORT[/tcp|udp], with ports from 1 to 65535", text);
    if (spec->host.first > 0 && spec->host.last - spec->host.first != spec->sandbox.last - spec->sandbox.first)
        return error_set(err, -EINVAL, "the two port ranges of '%s' differ in length", text);
    return 0;
}

static json_int_t host_port_for(const struct port_spec *spec, uint64_t sandbox_port)
{
    return spec->host.first > 0 ? (json_int_t)(spec->host.first + sandbox_port - spec->sandbox.first) : 0;
}

bool ports_include(const struct settings *settings, const struct published_port *port)
{
    LIST_EACH(other, &settings->ports)
        if (streq(other->host_ip, port->host_ip) && other->host_port == port->host_port &&
            other->sandbox_port == port->sandbox_port && streq(other->protocol, port->protocol) &&
            streq(other->family, port->family))
            return true;
    return false;
}

static void port_free(struct published_port *port)
{
    free(port->host_ip);
    free(port->protocol);
    free(port->family);
}

int ports_publish(struct settings *settings, const char *text, struct error *err)
{
    struct port_spec spec = { 0 };
    int r = parse_spec(text, &spec, err);
    if (r < 0)
        return r;

    for (uint64_t number = spec.sandbox.first; number <= spec.sandbox.last; number++) {
        if (number == NET_CAPTURE_PORT)
            return error_refuse(err, OWN_PORT, NET_CAPTURE_PORT);
        struct published_port port = {
            .host_ip = xstrdup(*spec.host_ip ? spec.host_ip : spec.protocol->loopback),
            .host_port = host_port_for(&spec, number),
            .sandbox_port = (int64_t)number,
            .protocol = xstrdup(spec.protocol->transport),
            .family = xstrdup(spec.protocol->family),
        };
        if (ports_include(settings, &port))
            port_free(&port);
        else
            LIST_ADD(&settings->ports, port);
        if (settings->ports.len > PORTS_LIMIT)
            return error_set(err, -E2BIG, "'%s' goes past the limit of %d published ports", text, PORTS_LIMIT);
    }
    return 0;
}

void ports_free_host_ports(struct settings *settings)
{
    for (size_t i = settings->ports.len; i-- > 0;) {
        struct published_port *port = &settings->ports.items[i], automatic = *port;
        automatic.host_port = 0;
        if (port->host_port != 0 && ports_include(settings, &automatic)) {
            port_free(port);
            LIST_REMOVE(&settings->ports, i);
        } else {
            port->host_port = 0;
        }
    }
}

static bool is_named(const json_t *port, const struct port_spec *spec)
{
    uint64_t number = (uint64_t)json_get_int(port, "sandboxPort");
    return number >= spec->sandbox.first && number <= spec->sandbox.last &&
           streq(json_get_str(port, "protocol"), spec->protocol->transport) &&
           (!*spec->host_ip || streq(json_get_str(port, "hostIp"), spec->host_ip)) &&
           (spec->host.first == 0 || json_get_int(port, "hostPort") == host_port_for(spec, number));
}

static bool same_service(const json_t *a, const json_t *b)
{
    return json_get_int(a, "sandboxPort") == json_get_int(b, "sandboxPort") &&
           streq(json_get_str(a, "protocol"), json_get_str(b, "protocol"));
}

/* Removes the user's own entries that made `port`, which is one of ports_current(). */
static void forget_port(struct settings *settings, const json_t *port)
{
    int64_t asked = json_get_bool(port, "automatic") ? 0 : json_get_int(port, "hostPort");
    for (size_t i = settings->ports.len; i-- > 0;) {
        struct published_port *own = &settings->ports.items[i];
        if (own->sandbox_port == json_get_int(port, "sandboxPort") &&
            streq(own->protocol, json_get_str(port, "protocol")) && own->host_port == asked &&
            streq(own->host_ip, json_get_str(port, "hostIp"))) {
            port_free(own);
            LIST_REMOVE(&settings->ports, i);
        }
    }
}

int ports_unpublish(struct sandbox *sandbox, const char *text, struct error *err)
{
    struct port_spec spec = { 0 };
    int r = parse_spec(text, &spec, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *current = ports_current(sandbox);
    struct strv *withdrawn = &sandbox->settings.unpublished;
    bool found = false;
    JSON_EACH(port, current) {
        if (!is_named(port, &spec))
            continue;
        found = true;
        AUTO_FREE char *service = ports_sandbox_text(port);
        if (json_get_str(port, "kit") && !strv_contains(withdrawn, service))
            strv_add(withdrawn, service);
        forget_port(&sandbox->settings, port);
    }
    return found ? 0
                 : error_set(err, -ENOENT, "%s is not published; 'kitbox ports %s' lists what is", text, sandbox->name);
}

json_t *ports_wanted(const struct sandbox *sandbox)
{
    json_t *ports = json_array();
    LIST_EACH(own, &sandbox->settings.ports)
        json_array_append_new(ports, json_pack("{s:s, s:I, s:I, s:s, s:s}", "hostIp", own->host_ip, "hostPort",
                                               (json_int_t)own->host_port, "sandboxPort", (json_int_t)own->sandbox_port,
                                               "protocol", own->protocol, "family", own->family));
    JSON_EACH(request, json_object_get(sandbox->plan, "capabilities")) {
        if (!streq(json_get_str(request, "type"), SANDBOX_TYPE("port@1")))
            continue;
        const json_t *config = json_object_get(request, "config");
        AUTO_JSON json_t *declared =
            json_pack("{s:I, s:s, s:s, s:s*, s:s}", "sandboxPort", json_get_int(config, "container"), "protocol",
                      json_get_text(config, "transport"), "family", json_get_str(config, "family") ?: "ipv4", "name",
                      json_get_str(config, "name"), "kit", json_get_text(request, "kit"));
        AUTO_FREE char *service = ports_sandbox_text(declared);
        bool decided = strv_contains(&sandbox->settings.unpublished, service);
        JSON_EACH(port, ports) {
            if (same_service(port, declared)) {
                json_object_update(port, declared);
                decided = true;
            }
        }
        json_object_update_new(declared, json_pack("{s:s, s:i}", "hostIp", "127.0.0.1", "hostPort", 0));
        if (!decided)
            json_array_append(ports, declared);
    }
    JSON_EACH(port, ports)
        json_object_set_new(port, "automatic", json_boolean(json_get_int(port, "hostPort") == 0));
    return ports;
}

json_t *ports_current(const struct sandbox *sandbox)
{
    AUTO_JSON json_t *wanted = ports_wanted(sandbox);
    if (json_array_size(wanted) == 0 || !control_is_running(sandbox))
        return take_ptr(&wanted);
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int dir = sandbox_open_dir(sandbox, &ignored);
    AUTO_BUF struct buf text = { 0 };
    if (dir >= 0)
        read_file_at(dir, PORTS_FILE, PORTS_FILE_LIMIT, &text);
    return json_loads(buf_str(&text), 0, NULL) ?: take_ptr(&wanted);
}

char *ports_host_text(const json_t *port)
{
    const char *ip = json_get_text(port, "hostIp");
    json_int_t number = json_get_int(port, "hostPort");
    AUTO_FREE char *suffix = number ? xasprintf("%lld", number) : xstrdup("auto");
    return strchr(ip, ':') ? xasprintf("[%s]:%s", ip, suffix) : xasprintf("%s:%s", ip, suffix);
}

char *ports_sandbox_text(const json_t *port)
{
    return xasprintf("%lld/%s", json_get_int(port, "sandboxPort"), json_get_text(port, "protocol"));
}

static int contribute(const struct sandbox *sandbox, UNUSED const void *facts, struct setup *setup,
                      UNUSED struct error *err)
{
    AUTO_JSON json_t *wanted = ports_wanted(sandbox);
    return json_array_extend(setup->ports, wanted);
}

static void describe(const struct sandbox *sandbox, json_t *description)
{
    json_object_set_new(description, "ports", ports_current(sandbox));
}

const struct cap_type cap_port = {
    .types = { SANDBOX_TYPE("port@1") },
    .without_kit = true,
    .options = ports_options,
    .refuse = refuse,
    .parts = SETUP_SUPERVISION,
    .contribute = contribute,
    .describe = describe,
};
