#include "policy/request_rule.h"

#include "base/alloc.h"
#include "policy/policy.h"

static const char bad_form[] = "write METHOD HOST:PORT/PATH, as in 'GET a.test:443/status'";

static const char *method_problem(struct slice method)
{
    if (method.len == 0 || method.len > REQUEST_RULE_MAX_METHOD)
        return bad_form;
    for (size_t i = 0; i < method.len; i++)
        if ((method.data[i] < 'A' || method.data[i] > 'Z') && (method.data[i] != '-' || i == 0))
            return "the method must be in upper-case letters";
    /* In a Kit's rule that word stands for every method, so a reader would take it for more than it is. */
    return slice_is(method, "ANY") ? "name one method" : NULL;
}

static const char *path_problem(const char *path)
{
    if (path[0] != '/')
        return bad_form;
    if (strpbrk(path, "?#"))
        return "rules match the path alone, with no query or fragment";
    for (const char *at = path; *at; at++)
        if ((unsigned char)*at <= ' ' || *at == 0x7f || *at == '\\')
            return "a space, backslash or control character must be percent-encoded";
    return NULL;
}

const char *request_rule_make(struct slice method, const struct host *host, uint16_t port, const char *path,
                              struct request_rule *ret)
{
    const char *problem = method_problem(method) ?: path_problem(path);
    if (problem)
        return problem;
    if (port == 0)
        return bad_form;
    AUTO_STRV struct strv readings = { 0 };
    if (!path_read(slice_of(path), &readings))
        return "the path is past the limit of 64 readings";
    size_t len = strlen(readings.items[0]);
    if (len > PATH_MAX_GLOB)
        return "the path is past the limit of 1024 bytes";

    *ret = (struct request_rule){ .host = *host, .port = port };
    if (policy_is_host_loopback(host))
        host_parse(slice_of("localhost"), &ret->host);
    memcpy(ret->method, method.data, method.len);
    memcpy(ret->path, readings.items[0], len);
    return NULL;
}

const char *request_rule_parse(const char *text, struct request_rule *ret)
{
    const char *space = strchr(text, ' ');
    const char *path = space ? strchr(space, '/') : NULL;
    struct host host;
    uint16_t port;
    if (!path || !host_parse_authority((struct slice){ space + 1, (size_t)(path - space - 1) }, &host, &port))
        return bad_form;
    return request_rule_make((struct slice){ text, (size_t)(space - text) }, &host, port, path, ret);
}

char *request_rule_text(const struct request_rule *rule)
{
    AUTO_FREE char *where = host_with_port(rule->host.name, rule->port);
    return xasprintf("%s %s%s", rule->method, where, rule->path);
}
