/* One credential@1 request together with the stored secrets that answer it. */
#pragma once

#include "base/json.h"

struct binding {
    const json_t *config;
    const char *service;
    char *key_sentinel; /* null when the request has no apiKey */
    json_t *oauth;      /* with every default filled in; null when there is none, or it passes through */
    json_t *key;        /* records of secret/secrets.h, or null */
    json_t *login;
    bool awaits_login; /* the user has said that a login is to be made */
};

void binding_free(struct binding *binding);
#define AUTO_BINDING CLEANUP(binding_free)

/* Borrows `config`. */
int binding_load(const char *sandbox, const json_t *config, struct binding *ret, struct error *err);
/* "none", "apikey" or "oauth". Given both, the sandbox's own secret wins, and then the newer. */
const char *binding_mode(const struct binding *binding);

/* The configs of the plan's credential requests for `phase`, or for any phase when that is null. */
json_t *binding_configs(const json_t *plan, const char *phase);
