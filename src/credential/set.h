/*
 * What credential.c and oauth.c share. The supervisor configures a list of
 *
 *   {service, sentinel?, inject?, oauth?, prefersLogin, key?: SECRET, login?: SECRET, storedLogin?}
 *   SECRET: {serial?, renewedAt?, value?, until?, renewable?, trustedUntil, problem?, expires?, scope?, refreshTail?}
 *
 * A value that is absent, or past `until`, is asked for, and `serial` changes when the host has tried.
 * `renewedAt` is the serial that the last try at a new value led to. Without a serial there is nothing to try.
 * An origin's 401 ends a renewable value early, though not before `trustedUntil`. The events are
 *
 *   {service, kind, serial, renew}            a request waits for this value
 *   {service, login, host, port, path, time}  a login was made; see oauth_message.h
 *
 * `storedLogin` is the `time` of the last login that the host has tried to store.
 */
#pragma once

#include "base/strv.h"
#include "credential/credential.h"
#include "credential/mask_secrets.h"
#include "credential/rule.h"

struct credential_secret {
    const char *kind;
    json_t *state; /* a SECRET; null when nothing is stored */
    bool rejected;
    uint64_t bit; /* stands for it across credential_configure() */
};

struct credential {
    const char *service;
    const char *sentinel;
    bool prefers_login;
    struct credential_rule *rules;
    size_t rule_count;
    struct credential_secret key, login;

    const json_t *oauth;
    const json_t *stored_login;
    const char *access_sentinel;
    struct host_pattern *resources;
    size_t resource_count;
    bool has_endpoint;
    struct host_pattern endpoint;
};

struct credential_set {
    void (*emit)(void *context, const json_t *event);
    void *context;
    json_t *config; /* what the entries borrow from */
    struct credential *entries;
    size_t count;
    struct strv services; /* all that it has ever held, which gives each its bits */
    uint64_t stored;      /* the bits of the secrets that it holds now */
    struct mask_secrets known;
};

/* It refers to credentials by name, because they may be replaced while a request is under way. */
struct credential_progress {
    int64_t deadline;
    json_t *asked; /* {"SERVICE KIND": the serial that was current} */
    json_t *sent;  /* the same, for each renewable value that went out */
    json_t *token; /* of a request to a token endpoint: the login event so far, and its `oauth` */
};

struct credential_progress *credential_progress(struct credential_exchange *exchange);
struct credential *credential_find(const struct credential_set *set, const char *service);
/* From now on, answers are searched for this version of the service's secret. `value` may be null. */
void credential_remember(struct credential_set *set, const char *service, const char *kind, const char *value);

/* FORWARD once the secret's value can be used. With `renew`, only a value that was fetched anew will do. */
enum credential_verdict credential_await(struct credential_set *set, struct credential_exchange *exchange,
                                         const struct credential *credential, const struct credential_secret *secret,
                                         bool renew);
/* Leaves an answer in the shape of an OAuth error, which most API clients can show too. */
enum credential_verdict credential_fail(struct credential_exchange *exchange, unsigned status, const char *code,
                                        const char *format, ...) PRINTF_LIKE(4);

bool oauth_is_token_request(const struct credential *credential, const struct credential_request *request);
void oauth_begin_token_request(const struct credential *credential, struct credential_exchange *exchange,
                               const struct credential_request *request);
