/* Puts secrets into the headers of a request, and ends the request if its secret is withdrawn. */
#include "proxy/filters/credential.h"

static struct slice get_header(void *fields, const char *name)
{
    struct slice value = http_fields_get(fields, name);
    return value.data ? value : slice_of("");
}

static void set_header(void *context, const char *name, const char *value)
{
    struct http_fields *fields = context;
    CONTAINER_OF(fields, struct exchange, request.head.fields)->filters.credential.has_set_header = true;
    http_fields_remove(fields, slice_of(name));
    if (value && http_is_token(slice_of(name)) && http_is_field_value(slice_of(value)))
        http_fields_add(fields, http_fields_keep(fields, slice_of(name)), http_fields_keep(fields, slice_of(value)));
}

struct credential_request credential_filter_request(struct exchange *exchange)
{
    struct http_head *head = &exchange->request.head;
    return (struct credential_request){ .host = exchange->target.host.name,
                                        .port = exchange->target.port,
                                        .method = head->method,
                                        .path = head->path,
                                        .headers = &head->fields,
                                        .get = get_header,
                                        .set = set_header };
}

void credential_filter_answer(struct exchange *exchange)
{
    const struct credential_exchange *state = &exchange->filters.credential.state;
    exchange_answer(exchange, state->answer.status, state->answer.content_type, buf_slice(&state->answer.body));
}

bool credential_filter_follow(struct exchange *exchange, enum credential_verdict verdict)
{
    if (verdict == CREDENTIAL_WAIT) {
        task_set_timeout(&exchange->task, CREDENTIAL_RETRY_MS);
        return false;
    }
    if (verdict == CREDENTIAL_ANSWER) {
        if (exchange->filters.credential.state.answer.status >= HTTP_BAD_GATEWAY)
            exchange_log_failure(exchange, "it was not sent, since the host could not supply its secret");
        exchange_log_allowed(exchange);
        credential_filter_answer(exchange);
        return false;
    }
    return true;
}

static bool inject(struct exchange *exchange)
{
    struct credential_set *set = enforcer_credentials();
    const struct target *target = &exchange->target;
    if (!transport_is_secure(exchange->transport))
        return true;
    /* A bypassed host gets no secret. No bypass holds for a token endpoint, whose tokens would reach the sandbox. */
    if (exchange->verdict.bypass && !credential_issues_tokens(set, target->host.name, target->port))
        return true;

    struct credential_request request = credential_filter_request(exchange);
    enum credential_verdict verdict = credential_on_request(set, &exchange->filters.credential.state, &request);
    exchange->filters.oauth.is_token_request = verdict == CREDENTIAL_BUFFER;
    return credential_filter_follow(exchange, verdict);
}

static void note_status(struct exchange *exchange, unsigned status)
{
    credential_on_status(enforcer_credentials(), &exchange->filters.credential.state, status);
}

static bool is_still_granted(const struct exchange *exchange, struct refusal *refusal)
{
    const struct credential_set *set = enforcer_credentials();
    const struct target *target = &exchange->target;
    bool host_is_unbound =
        exchange->filters.credential.has_set_header && !credential_intercepts(set, target->host.name, target->port);
    if (host_is_unbound || credential_is_withdrawn(set, &exchange->filters.credential.state))
        return refusal_set(refusal, HTTP_FORBIDDEN, "credential withdrawn", "its credential has been withdrawn");
    return true;
}

static void free_state(struct exchange *exchange)
{
    credential_exchange_free(&exchange->filters.credential.state);
}

const struct exchange_filter credential_filter = {
    .on_head = inject,
    .on_status = note_status,
    .still_allowed = is_still_granted,
    .free = free_state,
};
