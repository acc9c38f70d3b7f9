/* One `apiKey.inject` rule. Selection and the proxy both read it here, so they cannot disagree. */
#pragma once

#include "base/json.h"
#include "policy/host.h"

enum {
    CREDENTIAL_MAX_HEADER_NAME = 128,
};

/* It borrows from the JSON that it was read from. */
struct credential_rule {
    struct host_pattern host;
    char header[CREDENTIAL_MAX_HEADER_NAME + 1]; /* lower case; empty when the rule sends nothing */
    const char *format;                          /* null for Basic authentication */
    const char *username;
};

int credential_rule_parse(const json_t *declared, struct credential_rule *ret, struct error *err);
/* The header's value. Wipe it afterwards. */
char *credential_rule_render(const struct credential_rule *rule, const char *secret);

int credential_host_parse(const char *text, struct host_pattern *ret, struct error *err);
bool credential_host_matches(const struct host_pattern *pattern, const char *host, uint16_t port);

/* Whether the user or the password of a Basic `Authorization` value is `sentinel`. */
bool credential_basic_holds(struct slice authorization, const char *sentinel);
/* That value with `secret` in the sentinel's place, or null. Wipe it afterwards. */
char *credential_basic_replace(struct slice authorization, const char *sentinel, const char *secret);
