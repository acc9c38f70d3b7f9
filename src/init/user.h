/* Acting as one of the sandbox's users. */
#pragma once

#include "base/account.h"

int user_find(const char *spec, struct account *ret, struct error *err);
int user_become(const struct account *account, struct error *err);
