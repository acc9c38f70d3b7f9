/* Acting as one of the sandbox's users. */
#pragma once

#include "base/account.h"
#include "base/json.h"

int user_find(const char *spec, struct account *ret, struct error *err);
int user_become(const struct account *account, struct error *err);
/* Takes the "umask" of a request, if it has one. */
void user_adopt_umask(const json_t *request);
/* Serves a "login" request. */
void user_serve_login(int stream, const json_t *request);
