/* Whether a request or connection would pass a sandbox's rules. */
#include <netdb.h>

#include "policy/remedy.h"
#include "sandbox/kitbox.h"

enum {
    DEFAULT_PORT = 443,
};

static const struct scheme {
    const char *name;
    uint16_t port;
    bool is_http;
} schemes[] = {
    { "http", 80, true }, { "https", 443, true }, { "ws", 80, true },          { "wss", 443, true },
    { "ssh", 22, false }, { "git", 9418, false }, { "postgres", 5432, false }, { "postgresql", 5432, false },
};

void network_answer_free(struct network_answer *answer)
{
    free(answer->sandbox_name);
    free(answer->remedy);
    free(answer->remark);
    free(answer->target);
    policy_free(&answer->policy);
}

static struct scheme take_scheme(const char **url)
{
    struct slice name = { *url, strcspn(*url, ":/?#") };
    const char *rest = after_prefix(*url + name.len, "://");
    if (!rest)
        return (struct scheme){ .port = DEFAULT_PORT, .is_http = true };
    *url = rest;
    TABLE_EACH(scheme, schemes)
        if (slice_is_nocase(name, scheme->name))
            return *scheme;
    return (struct scheme){ .name = "" };
}

/* `ret_is_opaque` says that the protocol is known not to be HTTP. */
static int parse_question(const char *method, const char *text, struct network_answer *ret, bool *ret_is_opaque,
                          struct error *err)
{
    const char *url = text;
    struct scheme scheme = take_scheme(&url);
    const char *target = url + strcspn(url, "/?#");
    const char *user_end = memrchr(url, '@', (size_t)(target - url));
    const char *host = user_end ? user_end + 1 : url;

    struct attempt *attempt = &ret->attempt;
    if (!host_parse_authority((struct slice){ host, (size_t)(target - host) }, &attempt->host, &attempt->port))
        return error_set(err, -EINVAL, "'%s' is neither a URL nor HOST:PORT", text);
    attempt->port = attempt->port ?: scheme.port;
    if (attempt->port == 0)
        return error_set(err, -EINVAL, "'%s' needs a port", text);
    if (method && (!*method || strpbrk(method, " /:")))
        return error_set(err, -EINVAL, "'%s' is not an HTTP method", method);
    if (method && !scheme.is_http)
        return error_set(err, -EINVAL, "'%s' is not an HTTP URL, so it takes no method", text);

    *ret_is_opaque = !scheme.is_http;
    if (method || (scheme.is_http && (scheme.name || *target))) {
        attempt->method = method ?: "GET";
        attempt->target = ret->target =
            xasprintf("%s%.*s", *target == '/' ? "" : "/", (int)strcspn(target, "#"), target);
    }
    return 0;
}

/* Like the proxy, this looks up only a name that is allowed, and needs one address that is allowed too. */
static void check_addresses(const struct policy *policy, const struct attempt *attempt, struct network_answer *answer)
{
    struct addrinfo *list = NULL;
    if (getaddrinfo(attempt->host.name, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &list) != 0) {
        answer->remark = xstrdup("The name does not resolve here, so its address was not checked.");
        return;
    }
    struct host address = { 0 };
    struct verdict verdict = answer->verdict;
    for (const struct addrinfo *at = list; at && host_from_sockaddr(at->ai_addr, &address); at = at->ai_next) {
        verdict = policy_check_address(policy, &address, attempt->port, attempt_is_own_address(&address));
        if (verdict.action != POLICY_DENY)
            break;
    }
    freeaddrinfo(list);
    if (verdict.action != POLICY_DENY)
        return;

    answer->verdict = verdict;
    if (!attempt->host.is_address)
        answer->remark = xasprintf("The name resolves to %s.", address.name);
    answer->remedy = remedy_for_verdict(&verdict, &address, attempt->port);
}

static void find_answer(struct network_answer *answer, bool is_opaque)
{
    const struct policy *policy = answer->policy;
    const struct attempt *attempt = &answer->attempt;
    struct verdict *verdict = &answer->verdict;
    *verdict = attempt_judge(policy, attempt);
    if (verdict->action == POLICY_BOUNDED && is_opaque) {
        verdict->action = POLICY_DENY;
        verdict->rule = "the host has method or path rules, so it takes only HTTP";
    } else if (verdict->action == POLICY_DENY) {
        answer->remedy = remedy_for_verdict(verdict, &attempt->host, attempt->port);
    } else if (!verdict->host_loopback) {
        check_addresses(policy, attempt, answer);
    }
}

int kitbox_check_network(const struct network_question *question, struct network_answer *ret, struct error *err)
{
    if (!streq(question->phase, "runtime") && !streq(question->phase, "install"))
        return error_set(err, -EINVAL, "--phase takes install or runtime, not '%s'", question->phase);
    bool is_opaque = false;
    int r = parse_question(question->method, question->url, ret, &is_opaque, err);
    if (r < 0)
        return r;
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    r = sandbox_load(question->sandbox, &sandbox, err);
    if (r < 0)
        return r;
    r = network_policy(&sandbox, question->phase, &ret->policy, err);
    if (r < 0)
        return r;
    ret->sandbox_name = xstrdup(sandbox.name);
    find_answer(ret, is_opaque);
    return 0;
}
