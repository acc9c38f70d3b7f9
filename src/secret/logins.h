/* Whose an OAuth login is. One that is made in a sandbox stays that sandbox's until the user shares it. */
#pragma once

#include "secret/secrets.h"
#include "store/record.h"

/* Returns 1 when the user has asked that the next login in the sandbox of `own` serve all sandboxes. */
int login_is_invited(struct secret_name own, struct error *err);
/* Makes a sandbox's login that of all sandboxes. It refuses to replace one. */
int login_share(struct secret_name own, struct error *err);
/* The names of the sandboxes that have a login of their own for the service. */
int login_owners(const char *service, struct strv *ret, struct error *err);

/* Says of each login that was made in the sandbox since `since`, in ms since 1970, whom it serves. */
void logins_report(const struct sandbox *sandbox, int64_t since);
/* For a sandbox that is being removed: removes the logins that are its own, and says so. */
int logins_forget(const struct sandbox *sandbox, struct error *err);
