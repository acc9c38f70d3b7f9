/* Which requirement of the specification a problem of the validator breaks. */
#pragma once

#include "base/json.h"

/* The requirement's id. `requests` are those of the descriptor that has the problem, as requests_of() lists them. */
const char *citation_for(const json_t *problem, const json_t *requests);
