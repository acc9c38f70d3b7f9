#include "proxy/reading.h"

#include <stdio.h>

#include "base/alloc.h"
#include "policy/remedy.h"
#include "wire/proxy.h"

static bool issues_tokens(const struct target *target)
{
    return credential_issues_tokens(enforcer_credentials(), target->host.name, target->port);
}

/* A connection to a bare address may name a host in its hello. */
static bool has_credential(const struct target *target, const struct hello *hello, uint16_t port)
{
    return credential_masks_port(enforcer_credentials(), target->host.name, port) ||
           (hello->has_name && credential_masks_port(enforcer_credentials(), hello->name.name, port));
}

/* Whether the server would give the client the site that it gives the proxy. */
static bool shows_site(const struct target *target, const struct hello *hello)
{
    if (hello->has_ech)
        return false;
    if (!hello->has_name)
        return target->host.is_address;
    return !hello->name.is_address || host_equal(&hello->name, &target->host);
}

bool reading_is_bypassed(const struct target *target, const struct verdict *verdict)
{
    return verdict->bypass && !issues_tokens(target);
}

bool reading_covers_port(const struct target *target, const struct verdict *verdict)
{
    return port_is_web(target->port) && !reading_is_bypassed(target, verdict);
}

enum reading reading_for_hello(const struct target *target, const struct verdict *verdict, const struct hello *hello)
{
    if (verdict->action == POLICY_BOUNDED || issues_tokens(target))
        return READING_ALWAYS;
    if (verdict->bypass)
        return READING_NEVER;

    bool is_web = hello->offers_http || port_is_web(target->port);
    bool is_service = !is_web && port_is_service(target->port);
    /* Such a host may repeat a secret to any request. A credential that names no port is not meant for its database. */
    if (has_credential(target, hello, target->port))
        return is_service && has_credential(target, hello, 0) ? READING_NEVER : READING_ALWAYS;
    if (verdict->action == POLICY_INSPECT)
        return is_web || !(is_service || hello->other_protocol) ? READING_ALWAYS : READING_NEVER;
    if (!is_web)
        return READING_NEVER;
    return shows_site(target, hello) ? READING_UNLESS_ASKED : READING_ALWAYS;
}

static void add_to_reason(struct refusal *refusal, const char *text)
{
    size_t len = strlen(refusal->reason);
    (void)snprintf(refusal->reason + len, sizeof refusal->reason - len, "; %s", text);
}

void reading_advise_bypass(const struct target *target, struct refusal *refusal)
{
    struct verdict verdict;
    struct refusal denial;
    if (!enforcer_connection(target, &verdict, &denial))
        return;
    if (verdict.action == POLICY_BOUNDED) {
        add_to_reason(refusal, "it can be bypassed only in a sandbox whose Kits put no method or path rules on it");
        return;
    }
    if (issues_tokens(target)) {
        add_to_reason(refusal, "it can be bypassed only in a sandbox whose Kits have no OAuth token endpoint there");
        return;
    }
    if (credential_intercepts(enforcer_credentials(), target->host.name, target->port))
        add_to_reason(refusal, "a bypassed host gets no credential");
    refusal_advise(refusal, remedy_for_host(REMEDY_BYPASS_HOST, &target->host, target->port));
    refusal->wants = PROXY_WANTS_BYPASS;
}

void reading_advise_on_authority(const struct target *target, struct slice authority, struct refusal *refusal)
{
    struct target named = { 0 };
    struct verdict verdict;
    struct refusal denial;
    if (!refusal->names_disagree || !host_parse_authority(authority, &named.host, &named.port))
        return;
    named.port = named.port ?: target->port;
    if (enforcer_connection(&named, &verdict, &denial) && verdict.action != POLICY_BOUNDED &&
        !credential_masks(enforcer_credentials(), named.host.name) && !issues_tokens(&named))
        reading_advise_bypass(target, refusal);
}

void reading_reject_response(const struct target *target, bool is_https, const char *problem, struct refusal *failure)
{
    refusal_set(failure, HTTP_BAD_GATEWAY, "", "its response is not valid: %s", problem);
    if (is_https)
        reading_advise_bypass(target, failure);
}

bool reading_refuse(const struct target *target, struct refusal *refusal, const char *reason)
{
    refusal_set(refusal, HTTP_FORBIDDEN, "cannot be read", "%s", reason);
    reading_advise_bypass(target, refusal);
    return false;
}

bool reading_refuse_other_protocol(const struct target *target, struct refusal *refusal)
{
    return reading_refuse(target, refusal, "this is one of the web's ports, where only HTTP and SSH pass");
}
