/* The refresh grant of RFC 6749 section 6, made from the host. */
#pragma once

#include "base/json.h"

/* Updates `login` in place. -EKEYREVOKED means that the provider has ended it. No message quotes the answer. */
int refresh_login(const json_t *endpoint, const json_t *fields, json_t *login, struct error *err);
