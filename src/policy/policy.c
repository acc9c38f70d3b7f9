/* The decisions. Each surveys the rules that match a host, and then ranks what it found. */
#include "base/netplan.h"
#include "policy/address.h"
#include "policy/path.h"
#include "policy/rules.h"

static const char *const loopback_names[] = { "localhost", NET_GATEWAY_NAME, NET_GATEWAY_V4, NET_GATEWAY_V6 };
static const char *const loopback_addresses[] = { "127.0.0.1", "::1" };

/* The narrowest matching rule of each kind. */
struct survey {
    uint16_t port; /* 0 asks whether any port is open */
    const struct rule *found[RULE_KIND_COUNT];
    const struct rule *bound_on_any_port;
    const struct rule *user_range;
    bool is_loopback; /* the host is the host's loopback */
    const struct rule *user_loopback, *kit_loopback;
};

struct request_survey {
    uint16_t port;
    bool is_loopback;
    bool allows_ignore_port;
    bool kits_admit; /* not on a host that only the user's rules for single requests open */
    struct slice method;
    struct slice target;
    struct strv readings; /* made when the first glob needs them */
    bool ambiguous;
    const struct rule *denied, *admitted;
};

bool policy_is_host_loopback(const struct host *host)
{
    TABLE_EACH(name, loopback_names)
        if (streq(host->name, *name))
            return true;
    return false;
}

static void visit_named(const struct policy *policy, const char *name, index_visitor *visit, void *context)
{
    struct host host;
    if (host_parse(slice_of(name), &host))
        host_index_visit(&policy->index, &host, visit, context);
}

/* A rule on any name of the host's loopback holds for all of them. */
static void visit_rules(const struct policy *policy, const struct host *host, index_visitor *visit, void *context)
{
    if (!policy_is_host_loopback(host)) {
        host_index_visit(&policy->index, host, visit, context);
        return;
    }
    TABLE_EACH(name, loopback_names)
        visit_named(policy, *name, visit, context);
    TABLE_EACH(name, loopback_addresses)
        visit_named(policy, *name, visit, context);
}

static void keep_first(const struct rule **slot, const struct rule *rule, bool wanted)
{
    if (wanted && !*slot)
        *slot = rule;
}

static bool is_users_grant(const struct rule *rule)
{
    return rule->kind == RULE_USER_ALLOW || rule->kind == RULE_USER_REQUEST;
}

static bool grants(const struct rule *rule)
{
    return rule->kind == RULE_KIT_ALLOW || rule->kind == RULE_BOUNDED_ALLOW || is_users_grant(rule);
}

static void note_rule(const struct index_item *item, void *context)
{
    const struct rule *rule = (const struct rule *)item;
    struct survey *survey = context;

    keep_first(&survey->bound_on_any_port, rule, rule->kind == RULE_BOUNDED_ALLOW);
    if (rule->port != 0 && rule->port != survey->port && !(survey->port == 0 && grants(rule)))
        return;
    /* A wildcard does not open the host's loopback, so it does not lift a bound there either. */
    if (survey->is_loopback && rule->kind == RULE_KIT_ALLOW && !rule->opens_loopback)
        return;
    if (rule->kind == RULE_USER_REQUEST) {
        keep_first(&survey->found[rule->kind], rule, !survey->is_loopback || rule->opens_loopback);
        return;
    }
    keep_first(&survey->found[rule->kind], rule, true);
    keep_first(&survey->user_range, rule, rule->kind == RULE_USER_ALLOW && rule->is_range);
    keep_first(rule->kind == RULE_USER_ALLOW ? &survey->user_loopback : &survey->kit_loopback, rule,
               rule->opens_loopback);
}

static struct verdict refusal(enum policy_reason reason, const char *why)
{
    return (struct verdict){ .action = POLICY_DENY, .reason = reason, .rule = why };
}

static struct verdict decided_by(const struct rule *rule, enum policy_reason reason)
{
    return (struct verdict){
        .action = reason == POLICY_GRANTED ? POLICY_TUNNEL : POLICY_DENY,
        .reason = reason,
        .rule = rule->text,
        .kit = rule->entry->kit,
    };
}

/* The refusals that nothing overrides. */
static bool find_veto(const struct policy *policy, const struct survey *survey, struct verdict *ret)
{
    if (policy->offline)
        *ret = refusal(POLICY_OFFLINE, "--offline");
    else if (survey->found[RULE_KIT_DENY])
        *ret = decided_by(survey->found[RULE_KIT_DENY], POLICY_KIT_DENIED);
    else if (survey->found[RULE_USER_BLOCK])
        *ret = decided_by(survey->found[RULE_USER_BLOCK], POLICY_USER_BLOCKED);
    else
        return false;
    return true;
}

static struct verdict find_grant(const struct policy *policy, const struct survey *survey)
{
    const struct rule *kit = survey->found[RULE_KIT_ALLOW] ?: survey->found[RULE_BOUNDED_ALLOW];
    if (kit && policy->mode != MODE_DENY)
        return decided_by(kit, POLICY_GRANTED);
    if (survey->found[RULE_USER_ALLOW])
        return decided_by(survey->found[RULE_USER_ALLOW], POLICY_GRANTED);
    if (policy->mode == MODE_ALLOW)
        return (struct verdict){ .action = POLICY_TUNNEL, .rule = "--policy allow" };
    if (kit)
        return refusal(POLICY_CLOSED, "--policy deny");
    return refusal(POLICY_UNLISTED, "not on the allow list");
}

static struct verdict find_loopback_grant(const struct policy *policy, const struct survey *survey)
{
    const struct rule *grant =
        survey->kit_loopback && policy->mode != MODE_DENY ? survey->kit_loopback : survey->user_loopback;
    if (!grant && survey->kit_loopback)
        return refusal(POLICY_CLOSED, "--policy deny");
    if (!grant)
        return refusal(POLICY_HOST_LOOPBACK, "the host's loopback is closed");
    struct verdict verdict = decided_by(grant, POLICY_GRANTED);
    verdict.host_loopback = true;
    return verdict;
}

/*
 * Only another Kit's unbounded allow lifts a bound. The user's grants do not, on any port: the same server
 * that is bounded on 443 often listens on 80 as well.
 */
static bool needs_admission(const struct survey *survey)
{
    return survey->bound_on_any_port && !survey->found[RULE_KIT_ALLOW];
}

/* For a host that nothing else opens. */
static struct verdict grant_for_requests(const struct survey *survey)
{
    struct verdict verdict = decided_by(survey->found[RULE_USER_REQUEST], POLICY_GRANTED);
    verdict.action = POLICY_BOUNDED;
    verdict.by_requests = true;
    verdict.host_loopback = survey->is_loopback;
    return verdict;
}

static struct verdict judge_connection(const struct policy *policy, const struct host *host, struct survey *survey)
{
    survey->is_loopback = policy_is_host_loopback(host);
    visit_rules(policy, host, note_rule, survey);
    struct verdict verdict;
    if (find_veto(policy, survey, &verdict))
        return verdict;
    verdict = survey->is_loopback ? find_loopback_grant(policy, survey) : find_grant(policy, survey);
    if (verdict.action == POLICY_DENY)
        return survey->found[RULE_USER_REQUEST] ? grant_for_requests(survey) : verdict;

    if (needs_admission(survey) || survey->found[RULE_BOUNDED_DENY])
        verdict.action = POLICY_BOUNDED;
    else if (survey->found[RULE_USER_BYPASS])
        verdict.bypass = true;
    else if (policy->inspect)
        verdict.action = POLICY_INSPECT;
    return verdict;
}

/* Whether some port of a host is granted and not vetoed. */
struct port_search {
    bool kits_count;
    uint8_t vetoed[(UINT16_MAX + 1) / 8];
    bool is_open;
    uint16_t port; /* unless `is_open`: one that is both granted and vetoed, or 0 */
};

static void note_vetoed_port(const struct index_item *item, void *context)
{
    const struct rule *rule = (const struct rule *)item;
    struct port_search *search = context;
    if (rule->kind == RULE_KIT_DENY || rule->kind == RULE_USER_BLOCK)
        search->vetoed[rule->port / 8] |= (uint8_t)(1U << rule->port % 8);
}

static void note_granted_port(const struct index_item *item, void *context)
{
    const struct rule *rule = (const struct rule *)item;
    struct port_search *search = context;
    if (search->is_open || !(search->kits_count ? grants(rule) : is_users_grant(rule)))
        return;
    search->port = rule->port;
    search->is_open = !(search->vetoed[rule->port / 8] & 1U << rule->port % 8);
}

struct verdict policy_check_name(const struct policy *policy, const struct host *host)
{
    struct port_search search = { .kits_count = policy->mode != MODE_DENY, .is_open = policy->mode == MODE_ALLOW };
    visit_rules(policy, host, note_vetoed_port, &search);
    visit_rules(policy, host, note_granted_port, &search);
    return judge_connection(policy, host, &(struct survey){ .port = search.is_open ? 0 : search.port });
}

bool policy_user_allows(const struct policy *policy, const struct host *host, uint16_t port)
{
    struct survey survey = { .port = port };
    visit_rules(policy, host, note_rule, &survey);
    return survey.found[RULE_USER_ALLOW] != NULL;
}

bool policy_needs_admission(const struct policy *policy, const struct host *host, uint16_t port)
{
    struct survey survey = { .port = port };
    return judge_connection(policy, host, &survey).action == POLICY_BOUNDED && needs_admission(&survey);
}

bool policy_is_bounded_by_kits(const struct policy *policy, const struct host *host, uint16_t port)
{
    struct survey survey = { .port = port };
    judge_connection(policy, host, &survey);
    return needs_admission(&survey);
}

static void note_narrowest_grant(const struct index_item *item, void *context)
{
    const struct rule *rule = (const struct rule *)item;
    unsigned *bits = context;
    if (rule->is_range && grants(rule))
        *bits = MAX(*bits, rule->bits);
}

bool policy_claims_address(const struct policy *policy, const struct address *address)
{
    struct host host = { .is_address = true, .address = *address };
    unsigned bits = 0;
    host_index_visit(&policy->index, &host, note_narrowest_grant, &bits);
    return bits >= (address_is_v4(address) ? ADDRESS_V4_PREFIX_BITS + 8 : 16);
}

struct verdict policy_check_connection(const struct policy *policy, const struct host *host, uint16_t port)
{
    if (port == 0)
        return refusal(POLICY_UNLISTED, "port 0 cannot be reached");
    return judge_connection(policy, host, &(struct survey){ .port = port });
}

struct verdict policy_check_address(const struct policy *policy, const struct host *address, uint16_t port, bool is_own)
{
    struct survey survey = { .port = port };
    host_index_visit(&policy->index, address, note_rule, &survey);
    struct verdict verdict;
    if (find_veto(policy, &survey, &verdict))
        return verdict;

    /* An IPv6 range that happens to span the NAT64 prefix must not open private IPv4 addresses. */
    struct host v4 = { .is_address = true };
    if (address_behind_nat64(&address->address, &v4.address)) {
        survey.user_range = NULL;
        host_index_visit(&policy->index, &v4, note_rule, &survey);
    }
    if (survey.user_range)
        return decided_by(survey.user_range, POLICY_GRANTED);

    const char *restriction = address_restriction(&address->address);
    if (restriction || is_own)
        return refusal(POLICY_PRIVATE, restriction ?: "the host's own address");
    return (struct verdict){ .action = POLICY_TUNNEL, .rule = "public address" };
}

/* Some servers take "delete" for DELETE, so a deny ignores case. */
static bool method_matches(const struct entry *entry, struct slice method, bool deny)
{
    STRV_EACH(listed, &entry->methods)
        if (deny ? slice_is_nocase(method, listed) : slice_is(method, listed))
            return true;
    return entry->methods.len == 0;
}

static bool path_matches(const struct entry *entry, struct request_survey *request, bool deny)
{
    if (entry->glob_count == 0 && !entry->exact_path)
        return true;
    if (request->readings.len == 0)
        request->ambiguous = !path_read(request->target, &request->readings);
    if (entry->exact_path)
        return streq(entry->exact_path, request->readings.items[0]);
    for (size_t i = 0; i < entry->glob_count && !request->ambiguous; i++)
        if ((deny ? path_could_match : path_must_match)(&entry->globs[i], &request->readings))
            return true;
    return false;
}

static void note_request_rule(const struct index_item *item, void *context)
{
    const struct rule *rule = (const struct rule *)item;
    struct request_survey *request = context;
    bool deny = rule->kind == RULE_BOUNDED_DENY;
    bool is_kits_allow = rule->kind == RULE_BOUNDED_ALLOW && request->kits_admit;
    bool is_users_allow = rule->kind == RULE_USER_REQUEST && (!request->is_loopback || rule->opens_loopback);
    if (!deny && !is_kits_allow && !is_users_allow)
        return;

    bool port_matches =
        rule->port == 0 || rule->port == request->port || (is_kits_allow && request->allows_ignore_port);
    const struct rule **slot = deny ? &request->denied : &request->admitted;
    if (!*slot && port_matches && method_matches(rule->entry, request->method, deny) &&
        path_matches(rule->entry, request, deny))
        *slot = rule;
}

struct verdict policy_check_request(const struct policy *policy, const struct host *host, uint16_t port,
                                    struct slice method, struct slice target)
{
    if (port == 0)
        return policy_check_connection(policy, host, port);
    struct survey survey = { .port = port };
    struct verdict verdict = judge_connection(policy, host, &survey);
    if (verdict.action != POLICY_BOUNDED)
        return verdict;

    struct request_survey request = {
        .port = port,
        .allows_ignore_port = !survey.found[RULE_BOUNDED_ALLOW],
        .is_loopback = survey.is_loopback,
        .kits_admit = !verdict.by_requests,
        .method = method,
        .target = target,
    };
    visit_rules(policy, host, note_request_rule, &request);
    strv_free(&request.readings);

    if (request.denied)
        return decided_by(request.denied, POLICY_KIT_DENIED);
    if (request.ambiguous)
        return refusal(POLICY_AMBIGUOUS, "the path is past the limit of 64 readings");
    if (verdict.by_requests && !request.admitted) {
        verdict = refusal(POLICY_OUT_OF_BOUNDS, "only single requests are allowed");
        verdict.by_requests = true;
        return verdict;
    }
    if (!verdict.by_requests && !needs_admission(&survey))
        return verdict;
    if (!request.admitted) {
        const struct rule *bound = survey.found[RULE_BOUNDED_ALLOW] ?: survey.bound_on_any_port;
        verdict = refusal(POLICY_OUT_OF_BOUNDS, bound->missed_text);
        verdict.kit = bound->entry->kit;
        return verdict;
    }
    verdict.rule = request.admitted->text;
    verdict.kit = request.admitted->entry->kit;
    return verdict;
}
