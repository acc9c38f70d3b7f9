/* Sends the responses of a host that has been given secrets through proxy/mask/filter.h. */
#include <assert.h>

#include "proxy/events.h"
#include "proxy/filters/credential.h"
#include "proxy/mask/filter.h"
#include "proxy/reading.h"

static void refuse_response(struct exchange *exchange, const struct mask_result *result)
{
    struct refusal failure;
    refusal_set(&failure, HTTP_BAD_GATEWAY, "", "its response is withheld, since secrets cannot be masked in it: %s",
                result->problem);
    if (transport_is_secure(exchange->transport) && !result->holds_secret)
        reading_advise_bypass(&exchange->target, &failure);
    exchange_refuse(exchange, &failure);
}

static void mask_response(struct exchange *exchange)
{
    const struct masker *masker = credential_masker(enforcer_credentials());
    size_t before = exchange->received->body.len;
    struct mask_result result = mask_filter_run(exchange->filters.masking.filter, masker, &exchange->response);
    if (result.found)
        events_log_masked(&exchange->target, &exchange->request.head);
    if (result.wait_ms >= 0)
        task_set_timeout(&exchange->task, (unsigned)result.wait_ms);
    if (exchange->received->body.len < before)
        task_wake(exchange->carrier);
    task_wake(exchange->client);

    if (result.outcome != MASK_GOES_ON)
        exchange_cancel(exchange);
    if (result.outcome == MASK_REPEAT)
        exchange_send_anew(exchange);
    else if (result.outcome == MASK_FAILED)
        refuse_response(exchange, &result);
}

static void mask_interim(struct exchange *exchange, struct http_head *head)
{
    if (mask_head(credential_masker(enforcer_credentials()), head))
        events_log_masked(&exchange->target, &exchange->request.head);
}

static void stop_masking(struct exchange *exchange)
{
    mask_filter_free(take_ptr(&exchange->filters.masking.filter));
}

static const struct response_reader masking_reader = {
    .run = mask_response,
    .on_interim = mask_interim,
    .free = stop_masking,
};

/* A secret can be masked only once the proxy has its value. */
static bool await_secrets(struct exchange *exchange, const char *host)
{
    exchange->filters.masking.is_needed = true;
    if (credential_awaits_values(enforcer_credentials(), &exchange->filters.credential.state, host))
        return credential_filter_follow(exchange, CREDENTIAL_WAIT);
    return true;
}

/*
 * Finds out whether the host that will answer has been given secrets. A request to a bare address names that host only
 * in Host. Any port counts, since what was sent to one may come back from another, such as that of plain HTTP.
 */
static bool check_host(struct exchange *exchange)
{
    const char *host = exchange->target.host.name;
    if (credential_masks(enforcer_credentials(), host))
        return await_secrets(exchange, host);

    struct slice authority = exchange->request.head.authority;
    struct host named;
    uint16_t port;
    bool names_another = !slice_is(authority, host) && host_parse_authority(authority, &named, &port);
    if (names_another && credential_masks(enforcer_credentials(), named.name))
        return await_secrets(exchange, named.name);
    exchange->filters.masking.is_needed = false;
    return true;
}

static bool start_masking(struct exchange *exchange)
{
    /* A reader that withholds the response writes an answer of its own, and masks that. */
    if (!exchange->filters.masking.is_needed || exchange_withholds_response(exchange))
        return true;
    assert(!exchange->reader);
    struct mask_filter *filter = mask_filter_new(credential_masker(enforcer_credentials()), &exchange->request.head);
    exchange->filters.masking.filter = filter;
    exchange->received = mask_filter_input(filter);
    exchange->reader = &masking_reader;
    return true;
}

const struct exchange_filter masking_filter = { .on_head = check_host, .before_send = start_masking };
