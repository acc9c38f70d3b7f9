/* The table of the options of create, run and recreate, for the code that walks it. */
#pragma once

#include "caps/sessions/verbs.h"
#include "sandbox/request/request.h"

/* With rows that include others. request_options() has them flat. */
extern const struct option sandbox_options[];

#define OPTIONS_EACH(row, operation) for (const struct option *row = request_options(operation); row->name; row++)

/* Null where the operation does not take it. */
const struct option *options_find(enum operation operation, const char *name);

struct option_use options_use(const struct sandbox_request *request, const struct option *row);
void options_use_free(struct option_use *use);
#define AUTO_OPTION_USE CLEANUP(options_use_free)

/* Refuses a request with an option that the operation does not take, and so would ignore. */
int options_check_taken(const struct sandbox_request *request, enum operation operation, struct error *err);

/* The session verb that a run asks for. `terminal` is left false. */
int options_invocation(const struct sandbox_request *request, struct invocation *ret, struct error *err);
