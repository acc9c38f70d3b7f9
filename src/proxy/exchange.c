#include "proxy/exchange.h"

#include "base/alloc.h"
#include "proxy/events.h"
#include "proxy/pool.h"
#include "proxy/reading.h"

enum {
    MAX_ATTEMPTS = 3,
    REPLAY_BYTES = 64 << 10,
};

static LIST_HEAD(, exchange) exchanges;
static size_t exchange_count;

void exchange_cancel(struct exchange *exchange)
{
    if (exchange->cancel)
        exchange->cancel(exchange);
    exchange->cancel = NULL;
    exchange->carrier = NULL;
}

/* No carrier may hold the exchange. */
static void drop_reader(struct exchange *exchange)
{
    if (exchange->reader && exchange->reader->free)
        exchange->reader->free(exchange);
    exchange->reader = NULL;
    exchange->received = &exchange->response;
}

void exchange_log_allowed(struct exchange *exchange)
{
    if (!exchange->logged)
        events_log_allowed(&exchange->target, &exchange->request.head, &exchange->verdict);
    exchange->logged = true;
}

void exchange_log_failure(struct exchange *exchange, const char *reason)
{
    struct refusal entry;
    refusal_set(&entry, HTTP_BAD_GATEWAY, "", "%s", reason);
    refusal_cite(&entry, &exchange->verdict);
    events_log_refusal(&exchange->target, &exchange->request.head, &entry);
    exchange->logged = true;
}

void exchange_answer(struct exchange *exchange, unsigned status, const char *content_type, struct slice body)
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
    exchange_cancel(exchange);
    drop_reader(exchange);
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
        exchange_cancel(exchange);
        drop_reader(exchange);
        exchange->broken = !exchange->response.ended || exchange->response.head.status == HTTP_SWITCHING;
        task_wake(exchange->client);
        return;
    }
    AUTO_BUF struct buf text = { 0 };
    refusal_describe(refusal, &exchange->target, &text);
    exchange_answer(exchange, refusal->status, "text/plain; charset=utf-8", buf_slice(&text));
    struct http_fields *fields = &exchange->response.head.fields;
    if (refusal->status != HTTP_BAD_GATEWAY)
        http_fields_add(fields, slice_of("X-Kitbox-Refused"), http_fields_keep(fields, slice_of(refusal->rule)));
}

void exchange_refuse_with(struct exchange *exchange, unsigned status, const char *rule, const char *reason)
{
    struct refusal refusal;
    refusal_set(&refusal, status, rule, "%s", reason);
    exchange_refuse(exchange, &refusal);
}

void exchange_add_interim(struct exchange *exchange, struct http_head *head)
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

void exchange_send_anew(struct exchange *exchange)
{
    flow_free(exchange->received);
    exchange->attempts = 0;
    pool_submit(exchange);
}

/* Takes the request as far towards its origin as the filters let it. After that, it serves the response's reader. */
static void run(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    if (exchange->stage == STAGE_STREAM) {
        if (exchange->reader)
            exchange->reader->run(exchange);
        return;
    }
    if (exchange->stage == STAGE_HEAD && filters_on_head(exchange))
        exchange->stage = STAGE_BEFORE_SEND;
    if (exchange->stage == STAGE_BEFORE_SEND && filters_before_send(exchange)) {
        exchange->stage = STAGE_STREAM;
        pool_submit(exchange);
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
        exchange_log_failure(exchange, "the client gave up before an answer came");
    exchange_cancel(exchange);
    drop_reader(exchange);
    exchange_clear_interim(exchange);
    flow_free(&exchange->request);
    flow_free(&exchange->response);
    queue_clear(&exchange->replay);
    filters_free(exchange);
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
        exchange_refuse_with(exchange, HTTP_UNAVAILABLE, "limit",
                             "the sandbox is over the limit of 2048 requests at once");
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
        exchange->stage = STAGE_HEAD;
        run(&exchange->task);
    }
}

bool exchange_has_response(const struct exchange *exchange)
{
    return exchange->response.started && !exchange_withholds_response(exchange);
}

void exchange_wake_carrier(struct exchange *exchange)
{
    if (exchange->reader && exchange_has_response(exchange) && !exchange->response.ended)
        task_wake(&exchange->task);
    task_wake(exchange->stage == STAGE_BEFORE_SEND ? &exchange->task : exchange->carrier);
}

void exchange_wake_client(struct exchange *exchange)
{
    task_wake(exchange->reader ? &exchange->task : exchange->client);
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
    exchange_log_allowed(exchange);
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
    bool withheld = exchange_withholds_response(exchange);
    if (head->status < HTTP_OK && head->status != HTTP_SWITCHING) {
        head->has_length = false;
        if (exchange->reader && exchange->reader->on_interim)
            exchange->reader->on_interim(exchange, head);
        if (withheld)
            http_head_free(head);
        else
            exchange_add_interim(exchange, head);
        return;
    }
    exchange->received->started = true;
    queue_clear(&exchange->replay);
    if (!withheld)
        filters_on_status(exchange, head->status);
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
    if (exchange->reader && !exchange->reader->withholds && exchange->received->started) {
        /* The client gets what the reader passes on of what did arrive. The reader may also fail, or ask again. */
        exchange->reader->run(exchange);
        if (!exchange->reader || exchange->cancel)
            return;
    }
    if (!may_repeat || !exchange_can_resend(exchange)) {
        exchange_refuse_with(exchange, HTTP_BAD_GATEWAY, "", reason);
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
    return enforcer_request(&exchange->target, &exchange->request.head, &exchange->verdict, refusal) &&
           filters_still_allowed(exchange, refusal);
}

/* Whether a change of rules could still keep something from the origin or from the client. */
static bool is_under_way(const struct exchange *exchange)
{
    if (exchange->stage != STAGE_STREAM)
        return exchange->stage != STAGE_NEW;
    return exchange->cancel || exchange_withholds_response(exchange);
}

void exchanges_recheck(void)
{
    for (struct exchange *exchange = LIST_FIRST(&exchanges); exchange; exchange = LIST_NEXT(exchange, entry)) {
        struct refusal refusal;
        if (!is_under_way(exchange))
            exchange->verdict = (struct verdict){ 0 };
        else if (!still_allowed(exchange, &refusal))
            exchange_refuse(exchange, &refusal);
    }
}
