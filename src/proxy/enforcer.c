#include "proxy/enforcer.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/text.h"
#include "policy/override.h"
#include "policy/remedy.h"
#include "proxy/resolver.h"
#include "wire/proxy.h"

#define RULE_NAMES_AGREE "names must agree"

static char *sandbox_name;
static struct policy *policy;
static struct credential_set *credentials;

static void copy_text(char *to, size_t size, const char *text)
{
    (void)snprintf(to, size, "%s", text ?: "");
}

bool refusal_set(struct refusal *refusal, unsigned status, const char *rule, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *reason = xvasprintf(format, args);
    va_end(args);
    refusal->status = status;
    refusal->cause = POLICY_GRANTED;
    refusal->names_disagree = false;
    refusal->kit[0] = '\0';
    refusal->remedy[0] = '\0';
    refusal->wants = NULL;
    refusal->judged_host[0] = '\0';
    refusal->judged_method[0] = '\0';
    copy_text(refusal->rule, sizeof refusal->rule, rule);
    copy_text(refusal->reason, sizeof refusal->reason, reason);
    return false;
}

void refusal_cite(struct refusal *refusal, const struct verdict *verdict)
{
    copy_text(refusal->rule, sizeof refusal->rule, verdict->rule);
    copy_text(refusal->kit, sizeof refusal->kit, verdict->kit);
}

void refusal_advise(struct refusal *refusal, char *remedy)
{
    copy_text(refusal->remedy, sizeof refusal->remedy, remedy);
    free(remedy);
}

void refusal_describe(const struct refusal *refusal, const struct target *target, struct buf *out)
{
    AUTO_FREE char *where = host_with_port(target->host.name, target->port);
    AUTO_FREE char *reason = text_printable(refusal->reason), *kit = text_printable(refusal->kit);
    bool is_failure = refusal->status == HTTP_BAD_GATEWAY;
    if (is_failure)
        buf_printf(out, "kitbox got no answer from %s: %s.\n", where, reason);
    else
        buf_printf(out, "kitbox refused this request to %s: %s.\nRule: %s\n", where, reason, refusal->rule);
    if (*kit && !is_failure)
        buf_printf(out, "Kit: %s\n", kit);

    AUTO_FREE char *undoing = remedy_describe_undoing(refusal->cause, refusal->rule, sandbox_name);
    if (undoing)
        buf_printf(out, "No option overrules this. On the host, %s.\n", undoing);
    else if (streq(refusal->remedy, REMEDY_KIT))
        buf_printf(out, "On the host, `kitbox network learn %s` writes a Kit that allows it.\n", sandbox_name);
    else if (*refusal->remedy)
        buf_printf(out,
                   "On the host, `kitbox network proxy %s %s` lets it through. `kitbox run` and `kitbox create` take "
                   "the same option.\n",
                   sandbox_name, refusal->remedy);
    else if (!is_failure && !refusal->wants)
        buf_printf(out, "On the host, `kitbox network log %s` lists what was refused.\n", sandbox_name);
    if (refusal->wants && !is_failure)
        buf_add_str(out, "Ask the user to answer it with `kitbox requests` on the host, and then try again.\n");
}

static int use_rules(const json_t *rules, struct error *err)
{
    AUTO_POLICY struct policy *compiled = NULL;
    int r = policy_compile(rules, &compiled, err);
    if (r < 0)
        return r;
    policy_free(&policy);
    policy = take_ptr(&compiled);
    return 0;
}

static int refuse_everything(struct error *err)
{
    AUTO_JSON json_t *nothing = json_object();
    int r = use_rules(nothing, err);
    if (r < 0)
        return r;
    return credential_configure(credentials, NULL, err);
}

int enforcer_start(const char *sandbox, void (*emit)(void *context, const json_t *event), struct error *err)
{
    sandbox_name = text_printable(sandbox);
    credentials = credential_set_new(emit, NULL);
    return refuse_everything(err);
}

int enforcer_configure(const json_t *rules, const json_t *new_credentials, struct error *err)
{
    int r = use_rules(rules, err);
    if (r >= 0)
        r = credential_configure(credentials, json_is_null(new_credentials) ? NULL : new_credentials, err);
    if (r < 0) {
        AUTO_ERROR struct error ignored = { 0 };
        refuse_everything(&ignored);
    }
    return r;
}

struct credential_set *enforcer_credentials(void)
{
    return credentials;
}

/* `host` and `port` are what the verdict is about. */
static bool passes(const struct host *host, uint16_t port, const struct verdict *verdict, struct refusal *refusal)
{
    static const char *const reasons[] = {
        [POLICY_UNLISTED] = "no rule allows this host and port",
        [POLICY_OUT_OF_BOUNDS] = "no rule allows this method and path",
        [POLICY_KIT_DENIED] = "a Kit denies it",
        [POLICY_USER_BLOCKED] = "the user blocked it",
        [POLICY_CLOSED] = "the user closed the hosts that Kits allow",
        [POLICY_PRIVATE] = "the address is not public",
        [POLICY_HOST_LOOPBACK] = "this port of the host's loopback is not open to the sandbox",
        [POLICY_AMBIGUOUS] = "the path is ambiguous",
        [POLICY_OFFLINE] = "the sandbox is offline",
    };
    if (verdict->action != POLICY_DENY)
        return true;
    const char *reason = verdict->reason < ARRAY_LEN(reasons) ? reasons[verdict->reason] : NULL;
    refusal_set(refusal, HTTP_FORBIDDEN, "", "%s", reason ?: "the rules deny it");
    refusal->cause = verdict->reason;
    refusal_cite(refusal, verdict);
    refusal_advise(refusal, remedy_for_verdict(verdict, host, port));
    if (*refusal->remedy)
        refusal->wants = verdict->reason == POLICY_PRIVATE ? PROXY_WANTS_ADDRESS : PROXY_WANTS_RULE;
    copy_text(refusal->judged_host, sizeof refusal->judged_host, host->name);
    return false;
}

/* For a verdict about something other than the target itself. */
static bool passes_for(const char *what, const struct host *host, uint16_t port, const struct verdict *verdict,
                       struct refusal *refusal)
{
    if (passes(host, port, verdict, refusal))
        return true;
    AUTO_FREE char *reason = xasprintf("%s %s, and %s", what, host->name, refusal->reason);
    copy_text(refusal->reason, sizeof refusal->reason, reason);
    return false;
}

bool enforcer_connection(const struct target *target, struct verdict *ret, struct refusal *refusal)
{
    *ret = policy_check_connection(policy, &target->host, target->port);
    return passes(&target->host, target->port, ret, refusal);
}

bool enforcer_name(const struct host *name, struct verdict *ret, struct refusal *refusal)
{
    *ret = policy_check_name(policy, name);
    return passes(name, 0, ret, refusal);
}

bool enforcer_claims_address(const struct address *address)
{
    return policy_claims_address(policy, address);
}

/* The public DNS has no such name (RFC 6762 appendix G, RFC 8375), so it can only lead to a private network. */
static bool is_private_name(const char *name)
{
    static const char *const endings[] = { ".arpa", ".corp",  ".home",        ".internal", ".intranet",
                                           ".lan",  ".local", ".localdomain", ".private",  ".svc" };
    const char *last = strrchr(name, '.');
    TABLE_EACH(ending, endings)
        if (streq(last, *ending))
            return true;
    return !last;
}

bool enforcer_unresolved(const struct target *target, struct refusal *refusal)
{
    if (!is_private_name(target->host.name) || policy_user_allows(policy, &target->host, target->port))
        return true;
    refusal_set(refusal, HTTP_FORBIDDEN, "private name",
                "the name belongs to a private network, and only the host's upstream proxy can resolve it");
    refusal_advise(refusal, remedy_for_host(REMEDY_ALLOW_HOST, &target->host, target->port));
    refusal->wants = PROXY_WANTS_NAME;
    return false;
}

bool enforcer_address(const struct target *target, const struct host *address, bool is_own, struct refusal *refusal)
{
    struct verdict verdict = policy_check_address(policy, address, target->port, is_own);
    if (target->host.is_address)
        return passes(address, target->port, &verdict, refusal);
    return passes_for("it resolves to", address, target->port, &verdict, refusal);
}

/* Whether a connection to `target` may name `other`, which then has to pass the rules as well. */
static bool may_name(const struct target *target, const struct host *other)
{
    if (target->host.is_address)
        return !other->is_address;
    return policy_is_host_loopback(&target->host) && policy_is_host_loopback(other);
}

bool enforcer_opaque(const struct verdict *verdict, struct refusal *refusal)
{
    if (verdict->action != POLICY_BOUNDED)
        return true;
    refusal_set(refusal, HTTP_FORBIDDEN, "", "the host has method or path rules, and this traffic cannot be inspected");
    refusal_cite(refusal, verdict);
    refusal->wants = verdict->by_requests ? PROXY_WANTS_HOST : NULL;
    return false;
}

static bool refuse_other_name(struct refusal *refusal, const char *where, struct slice name)
{
    refusal_set(refusal, HTTP_FORBIDDEN, RULE_NAMES_AGREE, "%s is %.*s", where, SLICE_ARGS(name));
    refusal->names_disagree = true;
    return false;
}

static bool refuse_unread_login(const struct host *host, struct refusal *refusal)
{
    return refusal_set(refusal, HTTP_FORBIDDEN, "token endpoint",
                       "%s issues OAuth tokens, which are kept on the host only over HTTPS to that name", host->name);
}

bool enforcer_hello(const struct target *target, const struct hello *hello, struct refusal *refusal)
{
    struct host name = hello->name;
    if (!hello->has_name)
        return true;
    bool is_known = resolver_restore(&name);
    if (is_known && host_equal(&name, &target->host))
        return true;
    if (!may_name(target, &name))
        return refuse_other_name(refusal, "its TLS server name", slice_of(name.name));
    if (target->host.is_address && credential_issues_tokens(credentials, name.name, target->port))
        return refuse_unread_login(&name, refusal);
    struct verdict named = policy_check_connection(policy, &name, target->port);
    struct verdict connected = policy_check_connection(policy, &target->host, target->port);
    return passes_for("its TLS server name is", &name, target->port, &named, refusal) &&
           enforcer_opaque(&named, refusal) && enforcer_opaque(&connected, refusal);
}

void enforcer_take_server_name(struct target *target, const struct hello *hello)
{
    /* A secret goes only to a server that proves the name which it was granted for. */
    if (hello->has_name && !hello->name.is_address && !host_equal(&hello->name, &target->host) &&
        !credential_intercepts(credentials, target->host.name, target->port))
        target->server_name = hello->name;
}

bool enforcer_tunnel(const struct target *target, const struct hello *hello, struct refusal *refusal)
{
    const struct host *host = &target->host;
    if (!credential_issues_tokens(credentials, host->name, target->port))
        return true;
    /*
     * An endpoint that names no port covers them all, but its host may also serve SSH. So only what could be a login is
     * refused: TLS, anything on a web port, and anything on a port that the endpoint does name.
     */
    bool names_port = !credential_issues_tokens(credentials, host->name, 0);
    if (hello || names_port || port_is_web(target->port))
        return refuse_unread_login(host, refusal);
    return true;
}

bool enforcer_bad_hello(int code, struct refusal *refusal)
{
    if (code == -E2BIG)
        return refusal_set(refusal, HTTP_FORBIDDEN, "limit", "its TLS hello is over the limit of 32 KiB");
    return refusal_set(refusal, HTTP_FORBIDDEN, RULE_NAMES_AGREE, "its TLS hello is malformed");
}

static bool check_method_override(const struct host *host, uint16_t port, const struct http_head *head,
                                  struct slice method, struct refusal *refusal)
{
    if (!http_is_token(method))
        return refusal_set(refusal, HTTP_BAD_REQUEST, "malformed", "its method override is not one method");
    struct verdict verdict = policy_check_request(policy, host, port, method, head->path);
    if (passes(host, port, &verdict, refusal))
        return true;
    (void)snprintf(refusal->judged_method, sizeof refusal->judged_method, "%.*s", SLICE_ARGS(method));
    return false;
}

static bool check_request(const struct host *host, uint16_t port, const struct http_head *head, struct verdict *ret,
                          struct refusal *refusal)
{
    *ret = policy_check_request(policy, host, port, head->method, head->path);
    if (ret->action != POLICY_BOUNDED)
        return passes(host, port, ret, refusal);
    FIELDS_EACH(field, &head->fields) {
        enum override what = override_of(field->name);
        if (what == OVERRIDES_NOTHING)
            continue;
        if (what == OVERRIDES_PATH)
            return refusal_set(refusal, HTTP_FORBIDDEN, "path override",
                               "the host has method or path rules, and its %.*s header could replace the path",
                               SLICE_ARGS(field->name));
        if (!check_method_override(host, port, head, field->value, refusal))
            return false;
    }
    AUTO_BUF struct buf method = { 0 };
    for (struct slice query = override_query_of(head->path); override_take_method(&query, &method);)
        if (!check_method_override(host, port, head, buf_slice(&method), refusal))
            return false;
    /* A WebSocket belongs to the request that opened it. Other protocols could carry further requests. */
    if (head->upgrade.len == 0 || slice_is_nocase(head->upgrade, "websocket"))
        return true;
    return enforcer_opaque(ret, refusal);
}

bool enforcer_request(const struct target *target, const struct http_head *head, struct verdict *ret,
                      struct refusal *refusal)
{
    struct host named;
    uint16_t port;
    if (!check_request(&target->host, target->port, head, ret, refusal))
        return false;
    if (!target->host.is_address && slice_is(head->authority, target->host.name))
        return true;
    if (!host_parse_authority(head->authority, &named, &port) || !resolver_restore(&named))
        return refusal_set(refusal, HTTP_BAD_REQUEST, "malformed", "its Host header is not a host");

    bool same = host_equal(&named, &target->host);
    if ((port != 0 && port != target->port) || (!same && !may_name(target, &named)))
        return refuse_other_name(refusal, "its Host header", head->authority);
    if (same)
        return true;

    /* The origin will act on the name in Host, so the request has to pass for that name as well. */
    if (credential_issues_tokens(credentials, named.name, target->port))
        return refuse_unread_login(&named, refusal);
    struct verdict verdict;
    if (check_request(&named, target->port, head, &verdict, refusal))
        return true;
    /* It is refused in any case. A denial is worded again, to say where the name came from. */
    if (verdict.action == POLICY_DENY)
        passes_for("its Host header is", &named, target->port, &verdict, refusal);
    return false;
}
