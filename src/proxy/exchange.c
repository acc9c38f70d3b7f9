#include "proxy/exchange.h"

#include "base/alloc.h"
#include "proxy/events.h"
#include "proxy/mask/filter.h"
#include "proxy/pool.h"
#include "proxy/reading.h"

enum {
    MAX_ATTEMPTS = 3,
    REPLAY_BYTES = 64 << 10,
};

static LIST_HEAD(, exchange) exchanges;
static size_t exchange_count;

static void cancel(struct exchange *exchange)
{
    if (exchange->cancel)
        exchange->cancel(exchange);
    exchange->cancel = NULL;
    exchange->carrier = NULL;
}

/* No carrier may hold the exchange. */
static void drop_filter(struct exchange *exchange)
{
    mask_filter_free(take_ptr(&exchange->filter));
    exchange->received = &exchange->response;
}

static void log_allowed(struct exchange *exchange)
{
    if (!exchange->logged)
        events_log_allowed(&exchange->target, &exchange->request.head, &exchange->verdict);
    exchange->logged = true;
}

/* For a request that the rules allow, and that got no answer from its origin. */
static void log_failure(struct exchange *exchange, const char *reason)
{
    struct refusal entry;
    refusal_set(&entry, HTTP_BAD_GATEWAY, "", "%s", reason);
    refusal_cite(&entry, &exchange->verdict);
    events_log_refusal(&exchange->target, &exchange->request.head, &entry);
    exchange->logged = true;
}

static void answer(struct exchange *exchange, unsigned status, const char *content_type, struct slice body)
{
    static const struct {
        unsigned status;
        const char *text;
    } reasons[] = {
        { HTTP_OK, "OK" },
        { HTTP_BAD_REQUEST, "Bad Request" },
        { HTTP_FORBIDDEN, "Forbidden" },
        { HTTP_TOO_LARGE, "Content Too Large" },
        { HTTP_HEAD_TOO_LARGE, "Request Header Fields Too Large" },
        { HTTP_BAD_GATEWAY, "Bad Gateway" },
        { HTTP_UNAVAILABLE, "Service Unavailable" },
    };
    cancel(exchange);
    drop_filter(exchange);
    struct flow *response = &exchange->response;
    flow_free(response);
    response->head = (struct http_head){ .status = status, .has_length = true, .length = body.len };
    TABLE_EACH(reason, reasons)
        if (reason->status == status)
            response->head.reason = slice_of(reason->text);
    if (content_type)
        http_fields_add(&response->head.fields, slice_of("Content-Type"), slice_of(content_type));
    response->head.has_body = http_response_has_body(exchange->request.head.method, status);
    if (response->head.has_body)
        queue_add(&response->body, body);
    response->started = response->ended = true;
    exchange->stage = STAGE_STREAM;
    task_wake(exchange->client);
}

void exchange_refuse(struct exchange *exchange, const struct refusal *refusal)
{
    struct refusal entry = *refusal;
    if (refusal->status == HTTP_BAD_GATEWAY && exchange->verdict.rule)
        refusal_cite(&entry, &exchange->verdict);
    events_log_refusal(&exchange->target, &exchange->request.head, &entry);
    exchange->logged = true;

    if (exchange_has_response(exchange)) {
        cancel(exchange);
        drop_filter(exchange);
        exchange->broken = !exchange->response.ended || exchange->response.head.status == HTTP_SWITCHING;
        task_wake(exchange->client);
        return;
    }
    AUTO_BUF struct buf text = { 0 };
    refusal_describe(refusal, &exchange->target, &text);
    answer(exchange, refusal->status, "text/plain; charset=utf-8", buf_slice(&text));
    struct http_fields *fields = &exchange->response.head.fields;
    if (refusal->status != HTTP_BAD_GATEWAY)
        http_fields_add(fields, slice_of("X-Kitbox-Refused"), http_fields_keep(fields, slice_of(refusal->rule)));
}

static void refuse(struct exchange *exchange, unsigned status, const char *rule, const char *reason)
{
    struct refusal refusal;
    refusal_set(&refusal, status, rule, "%s", reason);
    exchange_refuse(exchange, &refusal);
}

static struct slice get_header(void *fields, const char *name)
{
    struct slice value = http_fields_get(fields, name);
    return value.data ? value : slice_of("");
}

static void set_header(void *context, const char *name, const char *value)
{
    struct http_fields *fields = context;
    CONTAINER_OF(fields, struct exchange, request.head.fields)->has_credential = true;
    http_fields_remove(fields, slice_of(name));
    if (value && http_is_token(slice_of(name)) && http_is_field_value(slice_of(value)))
        http_fields_add(fields, http_fields_keep(fields, slice_of(name)), http_fields_keep(fields, slice_of(value)));
}

static void answer_for_credential(struct exchange *exchange)
{
    if (exchange->stage != STAGE_TOKEN_RESPONSE && exchange->credential.answer.status >= HTTP_BAD_GATEWAY)
        log_failure(exchange, "it was not sent, since the host could not supply its secret");
    log_allowed(exchange);
    if (exchange->stage == STAGE_TOKEN_RESPONSE &&
        mask_text(credential_masker(enforcer_credentials()), buf_slice(&exchange->credential.answer.body)))
        events_log_masked(&exchange->target, &exchange->request.head);
    answer(exchange, exchange->credential.answer.status, exchange->credential.answer.content_type,
           buf_slice(&exchange->credential.answer.body));
}

static void add_interim(struct exchange *exchange, struct http_head *head)
{
    if (exchange->interim_count == EXCHANGE_MAX_INTERIM) {
        http_head_free(head);
        return;
    }
    exchange->interim = xreallocarray(exchange->interim, exchange->interim_count + 1, sizeof *head);
    exchange->interim[exchange->interim_count++] = *head;
    *head = (struct http_head){ 0 };
    task_wake(exchange->client);
}

static void start_buffering(struct exchange *exchange)
{
    struct http_fields *fields = &exchange->request.head.fields;
    if (http_fields_get(fields, "expect").data)
        add_interim(exchange, &(struct http_head){ .status = HTTP_CONTINUE });
    http_fields_remove(fields, slice_of("expect"));
    exchange->stage = STAGE_TOKEN_REQUEST;
    task_wake(&exchange->task);
}

/*
 * The name of the credentialed host that will answer, or null. A request to a bare address names it only in Host. Any
 * port counts, since what was sent to one may come back from another, such as that of plain HTTP.
 */
static const char *masked_host(const struct exchange *exchange, struct host *named)
{
    uint16_t port;
    if (credential_masks(enforcer_credentials(), exchange->target.host.name))
        return exchange->target.host.name;
    if (slice_is(exchange->request.head.authority, exchange->target.host.name) ||
        !host_parse_authority(exchange->request.head.authority, named, &port))
        return NULL;
    return credential_masks(enforcer_credentials(), named->name) ? named->name : NULL;
}

static void forward(struct exchange *exchange)
{
    exchange->stage = exchange->stage == STAGE_TOKEN_REQUEST ? STAGE_TOKEN_RESPONSE : STAGE_STREAM;
    if (exchange->stage == STAGE_STREAM && exchange->is_masked) {
        exchange->filter = mask_filter_new(credential_masker(enforcer_credentials()), &exchange->request.head);
        exchange->received = mask_filter_input(exchange->filter);
    }
    pool_submit(exchange);
}

static void run_filter(struct exchange *exchange)
{
    size_t before = exchange->received->body.len;
    struct mask_result result =
        mask_filter_run(exchange->filter, credential_masker(enforcer_credentials()), &exchange->response);
    if (result.found)
        events_log_masked(&exchange->target, &exchange->request.head);
    if (result.wait_ms >= 0)
        task_set_timeout(&exchange->task, (unsigned)result.wait_ms);
    if (exchange->received->body.len < before)
        task_wake(exchange->carrier);
    task_wake(exchange->client);

    if (result.outcome != MASK_GOES_ON)
        cancel(exchange);
    if (result.outcome == MASK_REPEAT) {
        flow_free(exchange->received);
        exchange->attempts = 0;
        pool_submit(exchange);
    } else if (result.outcome == MASK_FAILED) {
        struct refusal failure;
        refusal_set(&failure, HTTP_BAD_GATEWAY, "",
                    "its response is withheld, since secrets cannot be masked in it: %s", result.problem);
        if (transport_is_secure(exchange->transport) && !result.holds_secret)
            reading_advise_bypass(&exchange->target, &failure);
        exchange_refuse(exchange, &failure);
    }
}

static void follow(struct exchange *exchange, enum credential_verdict verdict)
{
    switch (verdict) {
    case CREDENTIAL_FORWARD:
        forward(exchange);
        break;
    case CREDENTIAL_BUFFER:
        start_buffering(exchange);
        break;
    case CREDENTIAL_ANSWER:
        answer_for_credential(exchange);
        break;
    case CREDENTIAL_WAIT:
        task_set_timeout(&exchange->task, CREDENTIAL_RETRY_MS);
        break;
    }
}

static void ask_for_credential(struct exchange *exchange)
{
    struct http_head *head = &exchange->request.head;
    bool secure = transport_is_secure(exchange->transport);
    struct credential_request request = { .host = exchange->target.host.name,
                                          .port = exchange->target.port,
                                          .method = head->method,
                                          .path = head->path,
                                          .headers = &head->fields,
                                          .get = get_header,
                                          .set = set_header };
    struct credential_set *set = enforcer_credentials();
    bool bypass = exchange->verdict.bypass && !credential_issues_tokens(set, request.host, request.port);
    struct host named;
    const char *masked = masked_host(exchange, &named);
    exchange->is_masked = masked;
    if (!secure && credential_asks_for_tokens(set, &request))
        refuse(exchange, HTTP_FORBIDDEN, "token endpoint", "a login is kept on the host only over HTTPS");
    else if (masked && credential_awaits_values(set, &exchange->credential, masked))
        follow(exchange, CREDENTIAL_WAIT);
    else if (!secure || bypass)
        follow(exchange, CREDENTIAL_FORWARD);
    else
        follow(exchange, credential_on_request(set, &exchange->credential, &request));
}

static void take_token_response(struct exchange *exchange)
{
    struct flow *response = &exchange->response;
    if (!exchange->has_read_tokens)
        credential_on_token_response(enforcer_credentials(), &exchange->credential, response->head.status,
                                     queue_slice(&response->body));
    exchange->has_read_tokens = true;
    follow(exchange,
           credential_is_storing(enforcer_credentials(), &exchange->credential) ? CREDENTIAL_WAIT : CREDENTIAL_ANSWER);
}

/* The stages in which the exchange stands between the two sides. */
static void run(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    struct flow *request = &exchange->request, *response = &exchange->response;
    if (exchange->filter) {
        run_filter(exchange);
    } else if (exchange->stage == STAGE_CREDENTIAL) {
        ask_for_credential(exchange);
    } else if (exchange->stage == STAGE_TOKEN_REQUEST && request->body.len > CREDENTIAL_BODY_LIMIT) {
        refuse(exchange, HTTP_TOO_LARGE, "limit", "a token request is over the limit of 64 KiB");
    } else if (exchange->stage == STAGE_TOKEN_REQUEST && request->ended) {
        follow(exchange,
               credential_on_token_request(enforcer_credentials(), &exchange->credential, queue_slice(&request->body)));
    } else if (exchange->stage == STAGE_TOKEN_RESPONSE && response->body.len > CREDENTIAL_BODY_LIMIT) {
        refuse(exchange, HTTP_BAD_GATEWAY, "", "its token response is over the limit of 64 KiB");
    } else if (exchange->stage == STAGE_TOKEN_RESPONSE && response->ended) {
        take_token_response(exchange);
    }
}

struct exchange *exchange_new(struct task *client)
{
    struct exchange *exchange = xcalloc(1, sizeof *exchange);
    exchange->client = client;
    exchange->received = &exchange->response;
    exchange->task.run = run;
    LIST_INSERT_HEAD(&exchanges, exchange, entry);
    exchange_count++;
    return exchange;
}

bool exchanges_exhausted(void)
{
    return exchange_count >= LIMIT_EXCHANGES;
}

void exchange_clear_interim(struct exchange *exchange)
{
    while (exchange->interim_count > 0)
        http_head_free(&exchange->interim[--exchange->interim_count]);
    free(take_ptr(&exchange->interim));
}

void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    if (exchange->stage != STAGE_NEW && !exchange->response.started)
        log_failure(exchange, "the client gave up before an answer came");
    cancel(exchange);
    drop_filter(exchange);
    exchange_clear_interim(exchange);
    flow_free(&exchange->request);
    flow_free(&exchange->response);
    queue_clear(&exchange->replay);
    credential_exchange_free(&exchange->credential);
    task_end(&exchange->task);
    LIST_REMOVE(exchange, entry);
    exchange_count--;
    free(exchange);
}

static bool is_well_formed(const struct http_head *head)
{
    struct slice path = head->path;
    return http_is_token(head->method) && !slice_is_nocase(head->method, "CONNECT") && http_is_target(path) &&
           !memchr(path.data, '#', path.len) &&
           (path.data[0] == '/' || (slice_is(path, "*") && slice_is(head->method, "OPTIONS")));
}

void exchange_start(struct exchange *exchange, const struct refusal *standing)
{
    struct http_head *head = &exchange->request.head;
    struct refusal refusal;
    exchange->request.started = true;
    if (head->authority.len == 0) {
        AUTO_FREE char *authority = host_with_port(exchange->target.host.name, exchange->target.port);
        head->authority = http_fields_keep(&head->fields, slice_of(authority));
    }

    if (standing) {
        exchange_refuse(exchange, standing);
    } else if (exchange_count > LIMIT_REQUESTS) {
        refuse(exchange, HTTP_UNAVAILABLE, "limit", "the sandbox is over the limit of 2048 requests at once");
    } else if (!is_well_formed(head)) {
        refusal_set(&refusal, HTTP_BAD_REQUEST, "malformed", "its method or path cannot be sent to an origin");
        if (transport_is_secure(exchange->transport))
            reading_advise_bypass(&exchange->target, &refusal);
        exchange_refuse(exchange, &refusal);
    } else if (!enforcer_request(&exchange->target, head, &exchange->verdict, &refusal)) {
        if (transport_is_secure(exchange->transport))
            reading_advise_on_authority(&exchange->target, head->authority, &refusal);
        exchange_refuse(exchange, &refusal);
    } else {
        exchange->stage = STAGE_CREDENTIAL;
        run(&exchange->task);
    }
}

bool exchange_has_response(const struct exchange *exchange)
{
    return exchange->response.started && exchange->stage == STAGE_STREAM;
}

void exchange_wake_carrier(struct exchange *exchange)
{
    if (exchange->filter && exchange->response.started && !exchange->response.ended)
        task_wake(&exchange->task);
    task_wake(exchange->stage == STAGE_TOKEN_REQUEST ? &exchange->task : exchange->carrier);
}

void exchange_wake_client(struct exchange *exchange)
{
    task_wake(exchange->filter || exchange->stage == STAGE_TOKEN_RESPONSE ? &exchange->task : exchange->client);
}

void exchange_attach(struct exchange *exchange, struct task *carrier, void *holder,
                     void (*cancel_it)(struct exchange *exchange))
{
    exchange->carrier = carrier;
    exchange->holder = holder;
    exchange->cancel = cancel_it;
    exchange->attempts++;
    exchange->can_replay = exchange->request.ended && exchange->request.body.len <= REPLAY_BYTES;
    if (exchange->can_replay)
        queue_add(&exchange->replay, queue_slice(&exchange->request.body));
    log_allowed(exchange);
    task_wake(carrier);
}

void exchange_detach(struct exchange *exchange)
{
    exchange->cancel = NULL;
    exchange->carrier = NULL;
    exchange_wake_client(exchange);
}

void exchange_take_head(struct exchange *exchange)
{
    struct http_head *head = &exchange->received->head;
    bool withheld = exchange->stage == STAGE_TOKEN_RESPONSE;
    if (head->status < HTTP_OK && head->status != HTTP_SWITCHING) {
        head->has_length = false;
        if (exchange->filter && mask_head(credential_masker(enforcer_credentials()), head))
            events_log_masked(&exchange->target, &exchange->request.head);
        if (withheld)
            http_head_free(head);
        else
            add_interim(exchange, head);
        return;
    }
    exchange->received->started = true;
    queue_clear(&exchange->replay);
    if (!withheld)
        credential_on_status(enforcer_credentials(), &exchange->credential, head->status);
    exchange_wake_client(exchange);
}

bool exchange_can_resend(const struct exchange *exchange)
{
    return !exchange->received->started && exchange->attempts < MAX_ATTEMPTS &&
           (!exchange->body_taken || exchange->can_replay);
}

void exchange_lose(struct exchange *exchange, bool may_repeat, const char *reason)
{
    exchange_detach(exchange);
    if (exchange->received->ended && exchange->received->head.status != HTTP_SWITCHING)
        return;
    if (exchange->filter && exchange->received->started) {
        /* The client gets what did arrive, less the start of a secret. The filter may also fail or ask again. */
        run_filter(exchange);
        if (!exchange->filter || exchange->cancel)
            return;
    }
    if (!may_repeat || !exchange_can_resend(exchange)) {
        refuse(exchange, HTTP_BAD_GATEWAY, "", reason);
        return;
    }
    if (exchange->can_replay) {
        queue_clear(&exchange->request.body);
        queue_move(&exchange->request.body, &exchange->replay, exchange->replay.len);
    }
    exchange->body_taken = false;
    flow_free(exchange->received);
    pool_submit(exchange);
}

static bool still_allowed(struct exchange *exchange, struct refusal *refusal)
{
    const struct target *target = &exchange->target;
    if (!enforcer_request(target, &exchange->request.head, &exchange->verdict, refusal))
        return false;
    const struct credential_set *set = enforcer_credentials();
    if (!credential_is_withdrawn(set, &exchange->credential) &&
        (!exchange->has_credential || credential_intercepts(set, target->host.name, target->port)))
        return true;
    return refusal_set(refusal, HTTP_FORBIDDEN, "credential withdrawn", "its credential has been withdrawn");
}

void exchanges_recheck(void)
{
    for (struct exchange *exchange = LIST_FIRST(&exchanges); exchange; exchange = LIST_NEXT(exchange, entry)) {
        struct refusal refusal;
        bool under_way = exchange->stage != STAGE_NEW && (exchange->stage != STAGE_STREAM || exchange->cancel);
        if (!under_way)
            exchange->verdict = (struct verdict){ 0 };
        else if (!still_allowed(exchange, &refusal))
            exchange_refuse(exchange, &refusal);
    }
}
