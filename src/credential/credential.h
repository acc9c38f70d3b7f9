/*
 * Credentials in the proxy, whatever the HTTP version. Nothing here does I/O. For each request that policy
 * has allowed and that will go out over verified TLS, and for no other, the proxy calls:
 *
 *   credential_on_request()         with the head. Then, by verdict:
 *     FORWARD   stream as usual, and call credential_on_status() with the response's final status
 *     BUFFER    read the whole body and call credential_on_token_request(). On FORWARD, send the request,
 *               read the whole response, and call credential_on_token_response()
 *   and from any of them:
 *     ANSWER    send the client `exchange->answer`, with none of the origin's headers, body or trailers
 *     WAIT      the host is fetching a value: make the same call again in CREDENTIAL_RETRY_MS. It becomes
 *               an ANSWER when that takes too long
 */
#pragma once

#include "base/buf.h"
#include "base/json.h"

enum {
    CREDENTIAL_BODY_LIMIT = 64 << 10, /* past it, a buffered request gets 413 and a buffered response 502 */
    CREDENTIAL_RETRY_MS = 10,
};

enum credential_verdict {
    CREDENTIAL_FORWARD,
    CREDENTIAL_BUFFER,
    CREDENTIAL_ANSWER,
    CREDENTIAL_WAIT,
};

struct credential_request {
    const char *host; /* the name that the origin's certificate is checked against: lower case, no last dot */
    uint16_t port;
    struct slice method;
    struct slice path; /* as sent; a query may follow */

    /* The headers, with the hop-by-hop ones already gone. Names are given in lower case. */
    void *headers;
    /* The first value, or an empty slice. It is not used after the next `set`. */
    struct slice (*get)(void *headers, const char *name);
    /* Removes every header of this name and, unless `value` is null, adds one. It copies both. */
    void (*set)(void *headers, const char *name, const char *value);
};

/* One request's state. It starts zeroed, and stays valid across credential_configure(). */
struct credential_exchange {
    struct {
        unsigned status;
        const char *content_type; /* static */
        struct buf body;
    } answer;

    struct credential_progress *progress; /* private */
    uint64_t carried;                     /* private: the bits of the secrets in the request */
};

void credential_exchange_free(struct credential_exchange *exchange);

struct credential_set;

/* `emit` borrows an event, which goes to credentials_event() in the supervisor and must not be dropped. */
struct credential_set *credential_set_new(void (*emit)(void *context, const json_t *event), void *context);
void credential_set_free(struct credential_set *set);
/* Replaces the credentials with what credentials_for_proxy() made. Null means none. */
int credential_configure(struct credential_set *set, const json_t *credentials, struct error *err);

/* After credential_configure(): whether the request carries a secret that was removed, or whose phase is over. */
bool credential_is_withdrawn(const struct credential_set *set, const struct credential_exchange *exchange);
/* Whether TLS to this host must be terminated. */
bool credential_intercepts(const struct credential_set *set, const char *host, uint16_t port);
/* Whether it has a token endpoint. No bypass holds there, since a login's tokens would reach the sandbox. */
bool credential_issues_tokens(const struct credential_set *set, const char *host, uint16_t port);
/* Like credential_intercepts(), but it stays true once the credential is gone: the host may have kept the secret. */
bool credential_masks_port(const struct credential_set *set, const char *host, uint16_t port);
/* Whether that holds for any of its ports. */
bool credential_masks(const struct credential_set *set, const char *host);
/* For every secret that the set has held. It is valid until the set is next given to another function here. */
const struct masker *credential_masker(struct credential_set *set) __attribute__((returns_nonnull));
/*
 * A host may repeat a secret that it was sent before the sandbox last started, also to a request that carries none.
 * So each of its secrets is fetched once before anything is asked of it. True while one is being fetched.
 */
bool credential_awaits_values(struct credential_set *set, struct credential_exchange *exchange, const char *host);
/* For a request without TLS, which must not go to a token endpoint. Its headers are not read. */
bool credential_asks_for_tokens(const struct credential_set *set, const struct credential_request *request);

enum credential_verdict credential_on_request(struct credential_set *set, struct credential_exchange *exchange,
                                              const struct credential_request *request);
void credential_on_status(struct credential_set *set, const struct credential_exchange *exchange, unsigned status);

/* The body, without transfer coding, is never changed. Gives FORWARD, ANSWER or WAIT. */
enum credential_verdict credential_on_token_request(struct credential_set *set, struct credential_exchange *exchange,
                                                    struct slice body);
/*
 * Always leaves an answer, which waits while credential_is_storing(). `body` is as it came, without transfer coding.
 * Wipe it afterwards.
 */
void credential_on_token_response(struct credential_set *set, struct credential_exchange *exchange, unsigned status,
                                  struct slice body);
/*
 * Whether the host is yet to store the exchange's login. The answer waits for that, because the client may exit as soon
 * as it has one, and the user may then share the login or stop the sandbox.
 */
bool credential_is_storing(const struct credential_set *set, const struct credential_exchange *exchange);
