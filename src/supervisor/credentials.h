/*
 * The secrets that the supervisor gives to its proxy. No call waits for a command, the keyring or a token endpoint: the
 * proxy asks for a value when a request needs it, a helper fetches it, and `changed` is called from the loop.
 */
#pragma once

#include <uv.h>

#include "store/record.h"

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
