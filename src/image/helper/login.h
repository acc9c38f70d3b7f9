/* The user's login for a registry, from Docker's config.json and the credential helpers that it names. */
#pragma once

#include "base/error.h"

struct login {
    char *basic;          /* base64 of USER:PASSWORD; each is null when there is none */
    char *identity_token; /* an OAuth refresh token */
    char *registry_token; /* a bearer token, ready for use */
};

void login_free(struct login *login);

/* Having no login is no error. */
int login_find(const char *registry, struct login *login, struct error *err);
