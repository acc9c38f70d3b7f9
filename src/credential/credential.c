/*
 * Which secret goes into which header. A bound host gets the secret whether or not the client sent a
 * sentinel, and in place of any value of the client's own. Where several secrets could fill one header, a
 * sentinel in it decides. A secret goes nowhere but into a header that a rule names or into Basic
 * authentication, so a client cannot move it to a place where the origin would publish or transform it.
 */
#include <ctype.h>

#include "base/alloc.h"
#include "credential/oauth_message.h"
#include "credential/set.h"

enum {
    MAX_HEADERS = 16, /* that one request can gain */
};

static const struct credential_rule bearer = { .header = "authorization", .format = "Bearer %s" };

/* How good a secret's claim to a header is. */
enum rank {
    RANK_SECOND_CHOICE = 1,
    RANK_BOUND,
    RANK_NAMED,
};

struct claim {
    enum rank rank;
    const struct credential *credential;
    const struct credential_secret *secret;
    const struct credential_rule *rule;
    const char *basic_sentinel; /* set when it goes into the client's own Basic value */
};

struct claims {
    struct claim items[MAX_HEADERS];
    size_t count;
    bool overflowed;
};

static bool is_inject_host(const struct credential *credential, const char *host, uint16_t port)
{
    for (size_t i = 0; i < credential->rule_count; i++)
        if (credential_host_matches(&credential->rules[i].host, host, port))
            return true;
    return false;
}

static bool is_resource_host(const struct credential *credential, const char *host, uint16_t port)
{
    for (size_t i = 0; i < credential->resource_count; i++)
        if (credential_host_matches(&credential->resources[i], host, port))
            return true;
    return false;
}

bool credential_issues_tokens(const struct credential_set *set, const char *host, uint16_t port)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->entries[i].has_endpoint && credential_host_matches(&set->entries[i].endpoint, host, port))
            return true;
    return false;
}

bool credential_asks_for_tokens(const struct credential_set *set, const struct credential_request *request)
{
    for (size_t i = 0; i < set->count; i++)
        if (oauth_is_token_request(&set->entries[i], request))
            return true;
    return false;
}

/* This holds even while no secret is stored, because one that is set later must reach connections that are open. */
bool credential_intercepts(const struct credential_set *set, const char *host, uint16_t port)
{
    for (size_t i = 0; i < set->count; i++) {
        const struct credential *credential = &set->entries[i];
        if (is_inject_host(credential, host, port) || is_resource_host(credential, host, port))
            return true;
    }
    return credential_issues_tokens(set, host, port);
}

static bool names_on_any_port(const struct credential *credential, const char *host)
{
    bool named =
        credential->has_endpoint && credential_host_matches(&credential->endpoint, host, credential->endpoint.port);
    for (size_t i = 0; i < credential->rule_count; i++)
        named |= credential_host_matches(&credential->rules[i].host, host, credential->rules[i].host.port);
    for (size_t i = 0; i < credential->resource_count; i++)
        named |= credential_host_matches(&credential->resources[i], host, credential->resources[i].port);
    return named;
}

static bool was_never_fetched(const struct credential_secret *secret)
{
    return secret->state && !json_get_str(secret->state, "value") && !json_get_str(secret->state, "problem");
}

bool credential_awaits_values(struct credential_set *set, struct credential_exchange *exchange, const char *host)
{
    bool waits = false;
    for (size_t i = 0; i < set->count; i++) {
        const struct credential *credential = &set->entries[i];
        const struct credential_secret *secrets[] = { &credential->key, &credential->login };
        TABLE_EACH(secret, secrets)
            if (was_never_fetched(*secret) && names_on_any_port(credential, host))
                waits |= credential_await(set, exchange, credential, *secret, false) == CREDENTIAL_WAIT;
    }
    /*
     * A fetch that failed has left an error as the answer. This request may not need that secret at all, so the error
     * is dropped. If it does need it, inject() meets the same failure.
     */
    buf_free(&exchange->answer.body);
    return waits;
}

/* One service's sentinel may be the start of another's, so it counts only if the word ends there. */
static bool holds_sentinel(struct slice value, const char *sentinel)
{
    size_t len = strlen(sentinel);
    const char *found = value.len ? memmem(value.data, value.len, sentinel, len) : NULL;
    if (!found)
        return false;
    const char *after = found + len;
    return after == value.data + value.len || (!isalnum((unsigned char)*after) && *after != '-');
}

static void add_claim(struct claims *claims, struct claim claim)
{
    for (struct claim *held = claims->items; held < claims->items + claims->count; held++) {
        if (!streq(held->rule->header, claim.rule->header))
            continue;
        if (claim.rank > held->rank)
            *held = claim;
        return;
    }
    if (claims->count < MAX_HEADERS)
        claims->items[claims->count++] = claim;
    else
        claims->overflowed = true;
}

static void claim_key(const struct credential *credential, const struct credential_request *request,
                      struct claims *claims)
{
    struct slice authorization = request->get(request->headers, bearer.header);
    for (size_t i = 0; i < credential->rule_count; i++) {
        const struct credential_rule *rule = &credential->rules[i];
        if (!credential_host_matches(&rule->host, request->host, request->port))
            continue;
        const char *sentinels[] = { credential->sentinel, PLAIN_SENTINEL };
        TABLE_EACH(sentinel, sentinels)
            if (credential_basic_holds(authorization, *sentinel))
                add_claim(claims, (struct claim){ RANK_NAMED, credential, &credential->key, &bearer, *sentinel });
        bool named = holds_sentinel(request->get(request->headers, rule->header), credential->sentinel);
        add_claim(claims, (struct claim){ named ? RANK_NAMED : RANK_BOUND, credential, &credential->key, rule });
    }
}

/* Returns whether the client asked for the login by its sentinel. */
static bool claim_login(const struct credential *credential, const struct credential_request *request,
                        struct claims *claims)
{
    bool is_resource = is_resource_host(credential, request->host, request->port);
    if (!is_resource && !is_inject_host(credential, request->host, request->port))
        return false;
    struct slice authorization = request->get(request->headers, bearer.header);
    struct claim claim = { RANK_NAMED, credential, &credential->login, &bearer };
    bool in_basic = credential_basic_holds(authorization, credential->access_sentinel);
    bool named = in_basic || holds_sentinel(authorization, credential->access_sentinel);
    if (in_basic)
        claim.basic_sentinel = credential->access_sentinel;
    if (!named)
        claim.rank = credential->prefers_login ? RANK_BOUND : RANK_SECOND_CHOICE;
    if (named || is_resource)
        add_claim(claims, claim);
    return named;
}

static void apply(struct credential_set *set, const struct claim *claim, const struct credential_request *request)
{
    const char *secret = json_get_text(claim->secret->state, "value");
    AUTO_SECRET char *value = NULL;
    if (claim->basic_sentinel)
        value = credential_basic_replace(request->get(request->headers, bearer.header), claim->basic_sentinel, secret);
    else
        value = credential_rule_render(claim->rule, secret);
    request->set(request->headers, claim->rule->header, value);
    /* The base64 of a very short secret would match by chance, so the masker seeks the whole Basic value instead. */
    if (claim->basic_sentinel && strlen(secret) < MASK_SHORTEST)
        credential_remember(set, claim->credential->service, "basic", after_prefix(value ?: "", "Basic "));
}

static enum credential_verdict inject(struct credential_set *set, struct credential_exchange *exchange,
                                      const struct credential_request *request, bool with_logins)
{
    struct claims claims = { 0 };
    for (size_t i = 0; i < set->count; i++) {
        const struct credential *credential = &set->entries[i];
        bool login_named = false;
        if (with_logins && credential->login.state)
            login_named = claim_login(credential, request, &claims);
        if (credential->key.state && !login_named)
            claim_key(credential, request, &claims);
    }
    if (claims.overflowed)
        return credential_fail(exchange, 502, "server_error", "the credentials for %s pass the limit of %d headers",
                               request->host, MAX_HEADERS);

    /* Nothing is changed until every value is there, because a waiting request comes here again. */
    for (const struct claim *claim = claims.items; claim < claims.items + claims.count; claim++) {
        enum credential_verdict verdict = credential_await(set, exchange, claim->credential, claim->secret, false);
        if (verdict != CREDENTIAL_FORWARD)
            return verdict;
        if (!oauth_is_token(json_get_text(claim->secret->state, "value")))
            return credential_fail(exchange, 502, "server_error", "the secret for %s cannot stand in a header",
                                   claim->credential->service);
    }
    for (size_t i = 0; i < claims.count; i++) {
        apply(set, &claims.items[i], request);
        exchange->carried |= claims.items[i].secret->bit;
    }
    return CREDENTIAL_FORWARD;
}

enum credential_verdict credential_on_request(struct credential_set *set, struct credential_exchange *exchange,
                                              const struct credential_request *request)
{
    /* An origin answers these with a copy of the request (RFC 9110 section 9.3.8), so they get no secret. */
    bool echoes = slice_is_nocase(request->method, "TRACE") || slice_is_nocase(request->method, "TRACK");

    for (size_t i = 0; i < set->count; i++) {
        if (!oauth_is_token_request(&set->entries[i], request))
            continue;
        enum credential_verdict verdict = echoes ? CREDENTIAL_FORWARD : inject(set, exchange, request, false);
        if (verdict != CREDENTIAL_FORWARD)
            return verdict;
        oauth_begin_token_request(&set->entries[i], exchange, request);
        return CREDENTIAL_BUFFER;
    }
    return echoes ? CREDENTIAL_FORWARD : inject(set, exchange, request, true);
}
