/* The rules and credentials in force, and the questions that the proxy puts to them. No I/O. */
#pragma once

#include "credential/credential.h"
#include "http/http.h"
#include "policy/policy.h"
#include "proxy/sniff.h"

/* Where the sandbox wants to go. A synthetic address has been turned back into its name. */
struct target {
    struct host host;
    uint16_t port;
    struct host server_name; /* empty, or the name that a client gave to a bare address, for the origin's handshake */
    uint64_t login;          /* unless 0, the one client that may use a connection to it */
};

/* Whether one connection can serve both. */
static inline bool target_equal(const struct target *a, const struct target *b)
{
    return a->port == b->port && a->login == b->login && host_equal(&a->host, &b->host) &&
           host_equal(&a->server_name, &b->server_name);
}

/* Why something does not go through. It owns its text, so it outlives a change of rules. */
struct refusal {
    unsigned status;          /* for an HTTP client, or 0 for no refusal. HTTP_BAD_GATEWAY is a failure, not a denial */
    enum policy_reason cause; /* POLICY_GRANTED unless the rules refused it */
    bool names_disagree;      /* the client named another host than the one that it connected to */
    char rule[400];
    char kit[200];
    char reason[600];
    char remedy[300]; /* policy/remedy.h; empty when there is none */

    /* For the queue of blocked requests, as in wire/proxy.h. Null and empty where they do not apply. */
    const char *wants;
    char judged_host[HOST_MAX_NAME + 1];
    char judged_method[32];
};

/* Returns false, as the checks below do when they refuse. */
bool refusal_set(struct refusal *refusal, unsigned status, const char *rule, const char *format, ...) PRINTF_LIKE(4);
/* Names the rule and Kit of `verdict`. */
void refusal_cite(struct refusal *refusal, const struct verdict *verdict);
/* Takes over `remedy`, which may be null. It follows refusal_set(), which clears it. */
void refusal_advise(struct refusal *refusal, char *remedy);
/* The body of the response that tells a client. */
void refusal_describe(const struct refusal *refusal, const struct target *target, struct buf *out);

/* Everything is refused until enforcer_configure() succeeds. `emit` is for credential_set_new(). */
int enforcer_start(const char *sandbox, void (*emit)(void *context, const json_t *event), struct error *err);
/* Verdicts given before this call are void. */
int enforcer_configure(const json_t *rules, const json_t *credentials, struct error *err);
struct credential_set *enforcer_credentials(void);

bool enforcer_connection(const struct target *target, struct verdict *ret, struct refusal *refusal);
/* For a DNS query: whether the name is allowed on some port. */
bool enforcer_name(const struct host *name, struct verdict *ret, struct refusal *refusal);
/* As policy_claims_address(). */
bool enforcer_claims_address(const struct address *address);
/* For a name that the host cannot resolve, and leaves to the company's proxy. */
bool enforcer_unresolved(const struct target *target, struct refusal *refusal);
/* For an address that the target's name led to. */
bool enforcer_address(const struct target *target, const struct host *address, bool is_own, struct refusal *refusal);
/* The name in a ClientHello must be the one connected to. */
bool enforcer_hello(const struct target *target, const struct hello *hello, struct refusal *refusal);
/* For a hello that has passed: sets `server_name`. */
void enforcer_take_server_name(struct target *target, const struct hello *hello);
/* A request's authority must be the name connected to as well; then its method and path are judged. */
bool enforcer_request(const struct target *target, const struct http_head *head, struct verdict *ret,
                      struct refusal *refusal);

/* Refuses traffic that cannot be read, on a host that has method or path rules. */
bool enforcer_opaque(const struct verdict *verdict, struct refusal *refusal);
/* Refuses a tunnel that could carry a login past its capture. `hello` is null unless the tunnel opens with one. */
bool enforcer_tunnel(const struct target *target, const struct hello *hello, struct refusal *refusal);
/* Refuses a ClientHello for which sniff_client_hello() returned `code`. */
bool enforcer_bad_hello(int code, struct refusal *refusal);
