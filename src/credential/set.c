#include "credential/set.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "credential/oauth_message.h"
#include "policy/inject.h"

enum {
    WAIT_LIMIT_MS = 65000, /* past the host's own limits for a command, the keyring and a refresh */
};

struct credential_set *credential_set_new(void (*emit)(void *context, const json_t *event), void *context)
{
    struct credential_set *set = xmalloc(sizeof *set);
    *set = (struct credential_set){ .emit = emit, .context = context };
    return set;
}

static void clear(struct credential_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        struct credential *entry = &set->entries[i];
        json_decref(entry->login.state);
        free(entry->rules);
        free(entry->resources);
    }
    set->count = 0;
    set->stored = 0;
    free(take_ptr(&set->entries));
    json_decref(take_ptr(&set->config));
}

void credential_set_free(struct credential_set *set)
{
    if (!set)
        return;
    clear(set);
    strv_free(&set->services);
    mask_secrets_free(&set->known);
    free(set);
}

static int read_hosts(const json_t *inject, const json_t *resources, struct credential *entry, struct error *err)
{
    JSON_EACH(rule, inject) {
        if (!inject_form_of(rule).header)
            continue;
        int r = credential_rule_parse(rule, &entry->rules[entry->rule_count++], err);
        if (r < 0)
            return r;
    }
    JSON_EACH(host, resources) {
        int r = credential_host_parse(json_string_value(host), &entry->resources[entry->resource_count++], err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int read_entry(const json_t *config, struct credential *entry, struct error *err)
{
    const json_t *inject = json_object_get(config, "inject"), *oauth = json_object_get(config, "oauth");
    const json_t *resources = json_object_get(oauth, "resourceHosts");
    const char *endpoint = json_get_str(json_object_get(oauth, "tokenEndpoint"), "host");
    *entry = (struct credential){
        .service = json_get_text(config, "service"),
        .sentinel = json_get_str(config, "sentinel") ?: PLAIN_SENTINEL,
        .prefers_login = json_get_bool(config, "prefersLogin"),
        .rules = xcalloc(json_array_size(inject) + 1, sizeof *entry->rules),
        .key = { "key", json_object_get(config, "key") },
        .login = { "login", json_incref(json_object_get(config, "login")) },
        .oauth = oauth,
        .stored_login = json_object_get(config, "storedLogin"),
        .access_sentinel = json_get_str(json_object_get(oauth, "sentinels"), "accessToken") ?: PLAIN_SENTINEL,
        .resources = xcalloc(json_array_size(resources) + 1, sizeof *entry->resources),
        .has_endpoint = endpoint,
    };
    if (endpoint) {
        int r = credential_host_parse(endpoint, &entry->endpoint, err);
        if (r < 0)
            return r;
    }
    return read_hosts(inject, resources, entry, err);
}

/*
 * Each service has two bits, for its key and its login, by which a request remembers what it carries. Past 32 services
 * the bits are shared. A request may then go on after its secret was withdrawn, while another with that bit is stored.
 */
static void assign_bits(struct credential_set *set, struct credential *entry)
{
    size_t index = 0;
    while (index < set->services.len && !streq(set->services.items[index], entry->service))
        index++;
    if (index == set->services.len)
        strv_add(&set->services, entry->service);
    entry->key.bit = UINT64_C(1) << (2 * index % 64);
    entry->login.bit = entry->key.bit << 1;
    set->stored |= (entry->key.state ? entry->key.bit : 0) | (entry->login.state ? entry->login.bit : 0);
}

bool credential_is_withdrawn(const struct credential_set *set, const struct credential_exchange *exchange)
{
    return exchange->carried & ~set->stored;
}

void credential_remember(struct credential_set *set, const char *service, const char *kind, const char *value)
{
    AUTO_FREE char *owner = xasprintf("%s %s", service, kind);
    mask_secrets_add(&set->known, owner, value);
}

static void remember_entry(struct credential_set *set, const struct credential *entry)
{
    credential_remember(set, entry->service, "key", json_get_str(entry->key.state, "value"));
    credential_remember(set, entry->service, "access", json_get_str(entry->login.state, "value"));
    credential_remember(set, entry->service, "refresh", json_get_str(entry->login.state, "refreshTail"));
    for (size_t i = 0; i < entry->rule_count; i++) {
        mask_secrets_add_host(&set->known, &entry->rules[i].host);
        /* A key that is too short to be sought alone may be long enough together with its header's other words. */
        const char *key = json_get_text(entry->key.state, "value");
        if (*key && strlen(key) < MASK_SHORTEST) {
            AUTO_SECRET char *rendered = credential_rule_render(&entry->rules[i], key);
            credential_remember(set, entry->service, "key", rendered);
        }
    }
    for (size_t i = 0; i < entry->resource_count; i++)
        mask_secrets_add_host(&set->known, &entry->resources[i]);
    if (entry->has_endpoint)
        mask_secrets_add_host(&set->known, &entry->endpoint);
}

bool credential_masks_port(const struct credential_set *set, const char *host, uint16_t port)
{
    for (size_t i = 0; i < set->known.host_count; i++)
        if (credential_host_matches(&set->known.hosts[i], host, port))
            return true;
    return false;
}

bool credential_masks(const struct credential_set *set, const char *host)
{
    for (size_t i = 0; i < set->known.host_count; i++)
        if (credential_host_matches(&set->known.hosts[i], host, set->known.hosts[i].port))
            return true;
    return false;
}

const struct masker *credential_masker(struct credential_set *set)
{
    return mask_secrets_masker(&set->known);
}

int credential_configure(struct credential_set *set, const json_t *credentials, struct error *err)
{
    clear(set);
    set->config = json_deep_copy(credentials);
    set->entries = xcalloc(json_array_size(credentials) + 1, sizeof *set->entries);
    JSON_EACH(config, set->config) {
        struct credential *entry = &set->entries[set->count++];
        int r = read_entry(config, entry, err);
        if (r < 0) {
            clear(set);
            return r;
        }
        assign_bits(set, entry);
        remember_entry(set, entry);
    }
    return 0;
}

struct credential *credential_find(const struct credential_set *set, const char *service)
{
    for (size_t i = 0; i < set->count; i++)
        if (streq(set->entries[i].service, service))
            return &set->entries[i];
    return NULL;
}

struct credential_progress *credential_progress(struct credential_exchange *exchange)
{
    if (!exchange->progress) {
        exchange->progress = xmalloc(sizeof *exchange->progress);
        *exchange->progress = (struct credential_progress){ .deadline = monotonic_ms() + WAIT_LIMIT_MS,
                                                            .asked = json_object(),
                                                            .sent = json_object() };
    }
    return exchange->progress;
}

void credential_exchange_free(struct credential_exchange *exchange)
{
    buf_free(&exchange->answer.body);
    AUTO_FREE struct credential_progress *progress = take_ptr(&exchange->progress);
    if (progress) {
        json_decref(progress->asked);
        json_decref(progress->sent);
        json_decref(progress->token);
    }
}

enum credential_verdict credential_fail(struct credential_exchange *exchange, unsigned status, const char *code,
                                        const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    AUTO_JSON json_t *body = json_pack("{s:s, s:s+}", "error", code, "error_description", "kitbox: ", text);
    exchange->answer.status = status;
    exchange->answer.content_type = oauth_content_type(true);
    oauth_encode(body, true, &exchange->answer.body);
    return CREDENTIAL_ANSWER;
}

static char *secret_label(const struct credential *credential, const struct credential_secret *secret)
{
    return xasprintf("%s %s", credential->service, secret->kind);
}

static bool is_current(const struct credential_secret *secret)
{
    json_int_t until = json_get_int(secret->state, "until");
    return json_get_str(secret->state, "value") && (!until || realtime_ms() < until);
}

enum credential_verdict credential_await(struct credential_set *set, struct credential_exchange *exchange,
                                         const struct credential *credential, const struct credential_secret *secret,
                                         bool renew)
{
    bool renewable = json_get_bool(secret->state, "renewable");
    renew = renewable && (renew || secret->rejected);
    if (!renewable && is_current(secret))
        return CREDENTIAL_FORWARD;

    struct credential_progress *progress = credential_progress(exchange);
    AUTO_FREE char *label = secret_label(credential, secret);
    json_t *serial = json_object_get(secret->state, "serial");
    const json_t *asked = json_object_get(progress->asked, label);
    bool host_has_tried = asked && !json_equal(asked, serial);
    /*
     * The serial changes whenever the host ends a job for this secret. That may have been an earlier job, which only
     * stored the value or read it. Then the renewal is still to come, and must be asked for again.
     */
    bool lacks_renewal = renew && json_get_int(secret->state, "renewedAt") <= json_integer_value(asked) &&
                         !json_get_str(secret->state, "problem");
    /* Without a serial the host has nothing to try, so what we hold is its answer. */
    bool answered = !serial || (host_has_tried && !lacks_renewal);
    const char *problem = answered ? json_get_str(secret->state, "problem") : NULL;

    bool is_good = is_current(secret) && (answered || !renew);
    /* A value that the host has just fetched is used even if it is past its time, since no better one will come. */
    bool is_best_there_is = answered && !problem && json_get_str(secret->state, "value");
    if (is_good || is_best_there_is) {
        json_object_set(progress->sent, label, serial);
        return CREDENTIAL_FORWARD;
    }
    if (problem)
        return credential_fail(exchange, 502, "temporarily_unavailable", "the host has no secret for %s: %s",
                               credential->service, problem);
    if (monotonic_ms() > progress->deadline)
        return credential_fail(exchange, 504, "temporarily_unavailable",
                               "fetching the secret for %s passed its time limit", credential->service);
    if (!asked || host_has_tried || answered) {
        json_object_set(progress->asked, label, serial);
        AUTO_JSON json_t *event = json_pack("{s:s, s:s, s:O?, s:b}", "service", credential->service, "kind",
                                            secret->kind, "serial", serial, "renew", renew);
        set->emit(set->context, event);
    }
    return CREDENTIAL_WAIT;
}

static void note_rejection(const struct credential_progress *progress, const struct credential *credential,
                           struct credential_secret *secret)
{
    AUTO_FREE char *label = secret_label(credential, secret);
    if (json_equal(json_object_get(progress->sent, label), json_object_get(secret->state, "serial")) &&
        realtime_ms() >= json_get_int(secret->state, "trustedUntil"))
        secret->rejected = true;
}

void credential_on_status(struct credential_set *set, const struct credential_exchange *exchange, unsigned status)
{
    if (status != 401 || !exchange->progress)
        return;
    for (size_t i = 0; i < set->count; i++) {
        note_rejection(exchange->progress, &set->entries[i], &set->entries[i].key);
        note_rejection(exchange->progress, &set->entries[i], &set->entries[i].login);
    }
}
