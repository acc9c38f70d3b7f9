/* credential@1 on the host: which stored secret answers which request, and what a sandbox sees of it. */
#pragma once

#include "secret/secrets.h"
#include "store/record.h"

/* Null when this request can be served for the sandbox `name`; else the reason and the remedy. */
char *credentials_refusal(const char *name, const json_t *config, bool optional);

/* Sets in `env` the sentinels and SBX_CRED_<SERVICE>_MODE variables that processes get in `phase`. */
int credentials_environment(const struct sandbox *sandbox, const char *phase, json_t *env, struct error *err);

/* Sets {service: value} in `secrets` for each real value that the sandbox is given. */
int credentials_exposed(const struct sandbox *sandbox, json_t *secrets, struct error *err);

/* Appends {path, content} to `files` for each credential file of `phase`. A path may start with "~/". */
int credentials_files(const struct sandbox *sandbox, const char *phase, json_t *files, struct error *err);

/* Forgets the secrets that were stored for this sandbox alone. */
int credentials_forget(const struct sandbox *sandbox, struct error *err);
