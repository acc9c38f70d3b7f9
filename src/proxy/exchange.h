/*
 * One request and its response, whatever HTTP version either side speaks. This is where a request is judged,
 * logged and put through the filters (proxy/filters/filters.h).
 *
 * The client's side owns the exchange. It fills `request` and drains `response`; a carrier, which is a
 * connection to the origin, does the reverse. Each wakes the other, and stops filling a flow that is full.
 * A filter's reader may stand between the two, on the response's way.
 */
#pragma once

#include "proxy/enforcer.h"
#include "proxy/filters/filters.h"
#include "proxy/flow.h"
#include "proxy/task.h"

enum transport {
    TRANSPORT_TLS,
    TRANSPORT_TLS_HTTP1, /* for an upgrade, which HTTP/2 cannot carry */
    TRANSPORT_PLAIN,
    TRANSPORT_PLAIN_HTTP2,
};

static inline bool transport_is_secure(enum transport transport)
{
    return transport == TRANSPORT_TLS || transport == TRANSPORT_TLS_HTTP1;
}

enum {
    EXCHANGE_MAX_INTERIM = 8
};

struct exchange {
    struct target target;
    enum transport transport;
    struct flow request;
    struct flow response;
    struct flow *received;     /* what the carrier fills: `response`, unless a reader stands before that */
    struct http_head *interim; /* 1xx responses that the client has yet to get */
    size_t interim_count;

    bool broken;       /* the response stops short after what `response` holds */
    bool client_ended; /* the client has closed its side of the connection */
    bool body_taken;   /* a carrier has consumed some of the request's body */

    struct task *client;
    struct task *carrier;
    void (*cancel)(struct exchange *exchange); /* set while the pool or a carrier holds the exchange */
    void *holder;
    TAILQ_ENTRY(exchange) waiting;

    /* These are for the filters too. */
    struct task task;
    struct verdict verdict;
    struct filter_states filters;
    const struct response_reader *reader;

    /* The rest is private to exchange.c. */
    enum {
        STAGE_NEW,
        STAGE_HEAD,        /* at the filters' on_head() */
        STAGE_BEFORE_SEND, /* at their before_send() */
        STAGE_STREAM,      /* sent, or answered */
    } stage;
    bool logged;
    unsigned attempts;
    bool can_replay;
    struct queue replay;
    LIST_ENTRY(exchange) entry;
};

/* For the client's side. */

struct exchange *exchange_new(struct task *client) __attribute__((returns_nonnull));
/* Whether there is no room even for a request that would only be refused. */
bool exchanges_exhausted(void);
/* Accepts null, and an exchange that is under way. */
void exchange_free(struct exchange *exchange);
/* Once `target`, `transport` and the request's head are set. With a `standing` refusal, it gets that. */
void exchange_start(struct exchange *exchange, const struct refusal *standing);
/* Whether the client may be sent `response`. */
bool exchange_has_response(const struct exchange *exchange);
void exchange_clear_interim(struct exchange *exchange);
void exchange_wake_carrier(struct exchange *exchange);

/* For carriers. */

void exchange_attach(struct exchange *exchange, struct task *carrier, void *holder,
                     void (*cancel)(struct exchange *exchange));
void exchange_detach(struct exchange *exchange);
/* The received head has been filled. If it is an interim one, it is taken away and `started` stays unset. */
void exchange_take_head(struct exchange *exchange);
void exchange_wake_client(struct exchange *exchange);
/* Whether no response has begun, and all of the request is at hand to be sent once more. */
bool exchange_can_resend(const struct exchange *exchange);
/* Detaches after a failure. With `may_repeat`, the request is sent again if its body is still at hand. */
void exchange_lose(struct exchange *exchange, bool may_repeat, const char *reason);

/* For filters. */

static inline bool exchange_withholds_response(const struct exchange *exchange)
{
    return exchange->reader && exchange->reader->withholds;
}

/* Takes the request back from the pool or its carrier. */
void exchange_cancel(struct exchange *exchange);
/* After that: drops what was received, and sends the request as it now is. */
void exchange_send_anew(struct exchange *exchange);
/* Takes over `head`, a 1xx response for the client. */
void exchange_add_interim(struct exchange *exchange, struct http_head *head);
/* Answers in the origin's place, with a copy of `body`. It logs nothing. */
void exchange_answer(struct exchange *exchange, unsigned status, const char *content_type, struct slice body);
/* Does nothing if the exchange has an entry already. */
void exchange_log_allowed(struct exchange *exchange);
/* For a request that the rules allow, and that got no answer from its origin. */
void exchange_log_failure(struct exchange *exchange, const char *reason);

/* For all. */

/* Logs it, cancels what is under way, and answers the client if that is still possible. */
void exchange_refuse(struct exchange *exchange, const struct refusal *refusal);
void exchange_refuse_with(struct exchange *exchange, unsigned status, const char *rule, const char *reason);
/* Judges every exchange again, after the rules or the credentials have changed. */
void exchanges_recheck(void);
