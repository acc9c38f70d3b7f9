/* Holds a token endpoint's request and response whole, so that credential/oauth.c can keep the tokens on the host. */
#include "proxy/events.h"
#include "proxy/filters/credential.h"
#include "proxy/mask/filter.h"

static void read_token_response(struct exchange *exchange)
{
    struct credential_set *set = enforcer_credentials();
    struct credential_exchange *state = &exchange->filters.credential.state;
    const struct flow *response = &exchange->response;
    if (response->body.len > CREDENTIAL_BODY_LIMIT) {
        exchange_refuse_with(exchange, HTTP_BAD_GATEWAY, "", "its token response is over the limit of 64 KiB");
        return;
    }
    if (!response->ended)
        return;

    if (!exchange->filters.oauth.has_read_tokens)
        credential_on_token_response(set, state, response->head.status, queue_slice(&response->body));
    exchange->filters.oauth.has_read_tokens = true;
    if (credential_is_storing(set, state)) {
        task_set_timeout(&exchange->task, CREDENTIAL_RETRY_MS);
        return;
    }

    exchange_log_allowed(exchange);
    if (mask_text(credential_masker(set), buf_slice(&state->answer.body)))
        events_log_masked(&exchange->target, &exchange->request.head);
    credential_filter_answer(exchange);
}

static const struct response_reader token_reader = { .withholds = true, .run = read_token_response };

static bool require_tls(struct exchange *exchange)
{
    if (transport_is_secure(exchange->transport))
        return true;
    struct credential_request request = credential_filter_request(exchange);
    if (!credential_asks_for_tokens(enforcer_credentials(), &request))
        return true;
    exchange_refuse_with(exchange, HTTP_FORBIDDEN, "token endpoint", "a login is kept on the host only over HTTPS");
    return false;
}

/* A client may wait for "100 Continue" before it sends the body. The origin has not been asked yet, so we say it. */
static void ask_for_body(struct exchange *exchange)
{
    struct http_fields *fields = &exchange->request.head.fields;
    if (http_fields_get(fields, "expect").data)
        exchange_add_interim(exchange, &(struct http_head){ .status = HTTP_CONTINUE });
    http_fields_remove(fields, slice_of("expect"));
    exchange->filters.oauth.awaits_body = true;
    task_wake(&exchange->task);
}

static bool read_token_request(struct exchange *exchange)
{
    const struct flow *request = &exchange->request;
    if (!exchange->filters.oauth.is_token_request)
        return true;
    if (!exchange->filters.oauth.awaits_body) {
        ask_for_body(exchange);
        return false;
    }
    if (request->body.len > CREDENTIAL_BODY_LIMIT) {
        exchange_refuse_with(exchange, HTTP_TOO_LARGE, "limit", "a token request is over the limit of 64 KiB");
        return false;
    }
    if (!request->ended)
        return false;

    enum credential_verdict verdict = credential_on_token_request(
        enforcer_credentials(), &exchange->filters.credential.state, queue_slice(&request->body));
    if (!credential_filter_follow(exchange, verdict))
        return false;
    exchange->reader = &token_reader;
    return true;
}

const struct exchange_filter oauth_filter = { .on_head = require_tls, .before_send = read_token_request };
