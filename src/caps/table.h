/* The capability types that this runtime enforces. Each function here calls that of every type (caps/type.h) in turn. */
#pragma once

#include "caps/type.h"

/* Null for a type that is not enforced, and so is never granted. */
const struct cap_type *caps_find(const char *type);
/* The types that this back end enforces, sorted. A request for one can still be refused for its config. */
void caps_list(enum isolation isolation, struct strv *types);
/* Appends the names of the types' helper programs. */
void caps_programs(struct strv *programs);
/* Gives the options of the type at `index`, which may be null. False past the last type. */
bool caps_options_at(size_t index, const struct option **ret);
/* Stores the values of --reject-capability. */
int caps_reject(const struct strv *given, struct settings *settings, struct error *err);

/* Selection asks here, so nothing is granted and then ignored. Null accepts the request. */
char *caps_refuse(const struct cap_request *request);
/* As sandbox_check_format(), and it refuses a plan that requires a type which this kitbox does not enforce. */
int sandbox_check_plan(const struct sandbox *sandbox, struct error *err);

/* It also refuses services that cannot be had together. */
int caps_review(const struct sandbox *draft, const json_t *previous, struct error *err);
/* Part of that review: refuses services and published ports that cannot stand together. */
int caps_check_endpoints(const struct sandbox *sandbox, struct error *err);
int caps_pin(struct sandbox *draft, struct error *err);

/* Fills a zeroed `setup` with these parts, and gives its notices to the user. It is to be freed after a failure too. */
int caps_setup(const struct sandbox *sandbox, const char *phase, unsigned parts, struct setup *setup,
               struct error *err);

int caps_prepare(const struct sandbox *sandbox, struct error *err);
int caps_started(const struct sandbox *sandbox, int dir, const struct isolate *isolate, struct error *err);
int caps_start(const struct boot *boot, struct error *err);

/* An array. */
json_t *caps_live_settings(const struct settings *settings);

void caps_describe(const struct sandbox *sandbox, json_t *description);
int caps_undo(const struct sandbox *sandbox, struct error *err);
int caps_forget(const struct sandbox *sandbox, struct error *err);
