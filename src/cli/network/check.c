/* kitbox network check */
#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "cli/network/network.h"
#include "policy/remedy.h"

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

struct question {
    struct attempt attempt;
    char *target;
    bool is_opaque; /* a protocol that is known not to be HTTP */
};

struct answer {
    struct verdict verdict;
    char *remedy; /* policy/remedy.h */
    char *remark;
};

static void question_free(struct question *question)
{
    free(question->target);
}

static void answer_free(struct answer *answer)
{
    free(answer->remedy);
    free(answer->remark);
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

static int parse_question(const char *method, const char *text, struct question *ret, struct error *err)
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

    ret->is_opaque = !scheme.is_http;
    if (method || (scheme.is_http && (scheme.name || *target))) {
        attempt->method = method ?: "GET";
        attempt->target = ret->target =
            xasprintf("%s%.*s", *target == '/' ? "" : "/", (int)strcspn(target, "#"), target);
    }
    return 0;
}

static bool is_own_address(const struct host *address)
{
    struct ifaddrs *list = NULL;
    if (getifaddrs(&list) < 0)
        return false;
    bool found = false;
    struct host own;
    for (const struct ifaddrs *at = list; at && !found; at = at->ifa_next)
        found = at->ifa_addr && host_from_sockaddr(at->ifa_addr, &own) && host_equal(&own, address);
    freeifaddrs(list);
    return found;
}

/* Like the proxy, this looks up only a name that is allowed, and needs one address that is allowed too. */
static void check_addresses(const struct policy *policy, const struct attempt *attempt, struct answer *answer)
{
    struct addrinfo *list = NULL;
    if (getaddrinfo(attempt->host.name, NULL, &(struct addrinfo){ .ai_socktype = SOCK_STREAM }, &list) != 0) {
        answer->remark = xstrdup("The name does not resolve here, so its address was not checked.");
        return;
    }
    struct host address = { 0 };
    struct verdict verdict = answer->verdict;
    for (const struct addrinfo *at = list; at && host_from_sockaddr(at->ai_addr, &address); at = at->ai_next) {
        verdict = policy_check_address(policy, &address, attempt->port, is_own_address(&address));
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

static void find_answer(const struct policy *policy, const struct question *question, struct answer *answer)
{
    const struct attempt *attempt = &question->attempt;
    struct verdict *verdict = &answer->verdict;
    *verdict = attempt_judge(policy, attempt);
    if (verdict->action == POLICY_BOUNDED && question->is_opaque) {
        verdict->action = POLICY_DENY;
        verdict->rule = "the host has method or path rules, so it takes only HTTP";
    } else if (verdict->action == POLICY_DENY) {
        answer->remedy = remedy_for_verdict(verdict, &attempt->host, attempt->port);
    } else if (!verdict->host_loopback) {
        check_addresses(policy, attempt, answer);
    }
}

static void print_line(const char *label, const char *text)
{
    if (!text)
        return;
    AUTO_FREE char *printable = text_printable(text);
    printf("%s%s\n", label, printable);
}

static void print_text(const char *sandbox, const struct attempt *attempt, const struct answer *answer)
{
    const struct verdict *verdict = &answer->verdict;
    AUTO_FREE char *host = host_with_port(attempt->host.name, attempt->port);
    AUTO_FREE char *what =
        attempt->method ? xasprintf("%s %s%s", attempt->method, host, attempt->target) : xstrdup(host);
    print_line(verdict->action == POLICY_DENY ? "deny " : "allow ", what);
    print_line("  rule: ", verdict->rule);
    print_line("  Kit:  ", verdict->kit);
    if (verdict->action == POLICY_BOUNDED && !attempt->method)
        puts("  Only HTTP passes, within the method and path rules. Check a URL to see which.");
    print_line("  ", answer->remark);
    AUTO_FREE char *undoing = remedy_describe_undoing(verdict->reason, verdict->rule, sandbox);
    print_line("  No option overrules this: ", undoing);
    if (streq(answer->remedy, REMEDY_KIT))
        printf("  To allow it, add a Kit that does: kitbox recreate %s --kit REF\n", sandbox);
    else if (answer->remedy)
        printf("  To allow it: kitbox network proxy %s %s\n", sandbox, answer->remedy);
}

static void print_json(const char *sandbox, const struct attempt *attempt, const struct verdict *verdict)
{
    AUTO_JSON json_t *object =
        json_pack("{s:s, s:s, s:s, s:i, s:s, s:s, s:s, s:s, s:b}", "sandbox", sandbox, "decision",
                  verdict->action == POLICY_DENY ? "deny" : "allow", "host", attempt->host.name, "port", attempt->port,
                  "method", attempt->method ?: "", "path", attempt->target ?: "", "rule", verdict->rule, "kit",
                  verdict->kit ?: "", "bounded", verdict->action == POLICY_BOUNDED);
    json_dumpf(object, stdout, JSON_COMPACT);
    putchar('\n');
}

static int run(const struct args *args, struct error *err)
{
    char *const *operands = args->operands.items;
    size_t last = args->operands.len - 1;
    const char *phase = args_value(args, "phase") ?: "runtime";
    if (!streq(phase, "runtime") && !streq(phase, "install"))
        return error_set(err, -EINVAL, "--phase takes install or runtime, not '%s'", phase);

    CLEANUP(question_free) struct question question = { 0 };
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    AUTO_POLICY struct policy *policy = NULL;
    int r = parse_question(last == 2 ? operands[1] : NULL, operands[last], &question, err);
    if (r < 0 || (r = sandbox_load(operands[0], &sandbox, err)) < 0 ||
        (r = network_policy(&sandbox, phase, &policy, err)) < 0)
        return r;

    CLEANUP(answer_free) struct answer answer = { 0 };
    find_answer(policy, &question, &answer);
    if (args_flag(args, "json"))
        print_json(sandbox.name, &question.attempt, &answer.verdict);
    else
        print_text(sandbox.name, &question.attempt, &answer);
    return answer.verdict.action == POLICY_DENY ? EXIT_REFUSED : 0;
}

const struct command command_network_check = {
    .name = "check",
    .summary = "Say whether a request or connection would pass, and which rule decides",
    .usage = "SANDBOX [METHOD] URL|HOST:PORT",
    .completion.sandboxes = true,
    .details = "Exits with 0 when it would pass and 2 when it would be refused. METHOD is GET and PORT is 443\n"
               "unless given. An allowed name is looked up, to check its address; nothing is sent to it.",
    .options =
        (const struct option[]){
            { "phase", 0, "install|runtime", "The phase whose rules apply (default runtime)",
              .completion.words = WORDS("install", "runtime") },
            { "json", 0, NULL, "Print the answer as JSON" },
            { 0 },
        },
    .min_operands = 2,
    .max_operands = 3,
    .run = run,
};
