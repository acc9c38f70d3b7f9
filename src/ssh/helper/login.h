/* Who an SSH connection is, in which sandbox. The sandbox runs for as long as this is held. */
#pragma once

#include "base/error.h"

struct login {
    char *sandbox_id, *sandbox_name;
    char *user; /* null for the sandbox's own */
    char *shell, *home;
    int control; /* the connection to the supervisor */
};

/*
 * Starts the sandbox that `host`, such as NAME.kitbox, stands for. This process never opens state.db, since its children
 * could then not use it.
 */
int login_open(const char *host, const char *user, struct login *ret, struct error *err);
void login_free(struct login *login);
