/*
 * The user's rule for one request, as --allow-request takes it and as it is stored: "METHOD HOST:PORT/PATH". Such a rule
 * is often made from what a sandbox sent, so no part of it is a pattern.
 */
#pragma once

#include "policy/host.h"
#include "policy/path.h"

#define REQUEST_RULE_KEY "allow-request"

enum {
    REQUEST_RULE_MAX_METHOD = 24,
};

struct request_rule {
    char method[REQUEST_RULE_MAX_METHOD + 1];
    struct host host;
    uint16_t port;
    char path[PATH_MAX_GLOB + 1]; /* spelled as the first of its readings */
};

/* These return null on success; otherwise what is wrong, as static text that can follow "RULE: ". */
const char *request_rule_parse(const char *text, struct request_rule *ret);
const char *request_rule_make(struct slice method, const struct host *host, uint16_t port, const char *path,
                              struct request_rule *ret);

/* The one spelling that equal rules share. */
char *request_rule_text(const struct request_rule *rule) __attribute__((returns_nonnull));
