/* credential@1 on the host: which stored secret answers which request, and what a sandbox sees of it. */
#pragma once

#include <uv.h>

#include "sandbox/record.h"
#include "sandbox/secrets.h"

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

/* Has the running sandboxes that use this secret apply it as it is now. */
int credentials_announce(struct secret_name name, struct error *err);

/*
 * The supervisor's side. No call waits for a command, the keyring or a token endpoint: the proxy asks for a
 * value when a request needs it, a helper fetches it, and `changed` is called from the loop.
 */
struct credentials;

/* `sandbox` outlives the result. `changed` should give the proxy credentials_for_proxy() again. */
struct credentials *credentials_open(uv_loop_t *loop, const struct sandbox *sandbox, void (*changed)(void *context),
                                     void *context);
/* Call it after the proxy's last event. Accepts null. Its memory goes with the loop's next turn. */
void credentials_close(struct credentials *credentials);

/* What credential_configure() takes, from the store as it is now. It holds secrets. */
json_t *credentials_for_proxy(struct credentials *credentials, const char *phase);
/* Takes an event that the proxy emitted, which may be hostile. Never calls `changed` before it returns. */
void credentials_event(struct credentials *credentials, const json_t *event);
