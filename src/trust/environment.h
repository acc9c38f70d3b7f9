/* The host's use of trust/variables.h. */
#pragma once

#include "base/json.h"

/* Sets SSL_CERT_FILE and its like in `env`, except those that it has already. A list gains our part. */
void trust_environment(json_t *env);
