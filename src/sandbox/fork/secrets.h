#pragma once

#include "store/record.h"

/* Stores for the fork a copy of each key that is stored for the source alone. */
int fork_secrets_copy(const struct sandbox *source, const struct sandbox *fork, struct error *err);
/* Names the source's own logins, which no fork gets: a refresh token may work only once, so copies would end each other. */
void fork_secrets_report(const struct sandbox *source);
