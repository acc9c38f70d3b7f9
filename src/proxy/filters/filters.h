/*
 * What the proxy does to a request once the rules have allowed it. exchange.c runs the filters and names none of them.
 * To add one, write a file here, give it a row in filters.c, and keep its state in `struct filter_states`.
 */
#pragma once

#include "credential/credential.h"
#include "proxy/enforcer.h"

struct exchange;

/*
 * Every hook may be null. The first two return true to let the request go on. One that returns false has either
 * answered the client, or waits for the exchange's task to be woken. Then that hook is called again for every filter,
 * from the first, since the credentials may have changed meanwhile.
 */
struct exchange_filter {
    /* The request's head has come. It may be changed. */
    bool (*on_head)(struct exchange *exchange);
    /* Every filter has passed the head. While this waits, each piece of the request's body wakes the task. */
    bool (*before_send)(struct exchange *exchange);
    /* The final status of a response, unless that response is withheld. */
    void (*on_status)(struct exchange *exchange, unsigned status);
    /* After a change of rules or credentials. False, with a refusal, ends the exchange. */
    bool (*still_allowed)(const struct exchange *exchange, struct refusal *refusal);
    void (*free)(struct exchange *exchange);
};

/* A filter that must see the response puts one of these in `reader`, in before_send(). An exchange has one at most. */
struct response_reader {
    /*
     * The carrier fills `response` as usual, but the client sees none of it, and gets the reader's own answer in the
     * end. Otherwise the reader points `received` at a flow of its own, and fills `response` from that as it goes.
     */
    bool withholds;
    /* More has been received, the client has made room, or the task's timeout has passed. */
    void (*run)(struct exchange *exchange);
    /* These may be null. The first may change a 1xx head before the client gets it. */
    void (*on_interim)(struct exchange *exchange, struct http_head *head);
    void (*free)(struct exchange *exchange);
};

/* It starts zeroed. */
struct filter_states {
    struct {
        struct credential_exchange state; /* shared with `oauth` */
        bool has_set_header;
    } credential;
    struct {
        bool is_token_request; /* as the credential filter has found */
        bool awaits_body;
        bool has_read_tokens;
    } oauth;
    struct {
        bool is_needed;
        struct mask_filter *filter;
    } masking;
};

extern const struct exchange_filter credential_filter, masking_filter, oauth_filter;

/* Each calls that hook of the filters in order, and stops at the first that returns false. */
bool filters_on_head(struct exchange *exchange);
bool filters_before_send(struct exchange *exchange);
void filters_on_status(struct exchange *exchange, unsigned status);
bool filters_still_allowed(const struct exchange *exchange, struct refusal *refusal);
void filters_free(struct exchange *exchange);
