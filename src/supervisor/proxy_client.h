/* The supervisor's side of the proxy: it starts and restarts it, gives it rules and secrets, and keeps its log. */
#pragma once

#include <uv.h>

#include "base/buf.h"
#include "isolate/isolate.h"
#include "store/record.h"

struct proxy_client;

/*
 * Starts the proxy without waiting for it, in `phase` ("install" or "runtime"). `sandbox` and `dir`, its
 * folder, outlive the result.
 */
int proxy_client_start(uv_loop_t *loop, const struct sandbox *sandbox, int dir, const char *phase,
                       struct proxy_client **ret, struct error *err);
/*
 * Takes over the listeners of `isolate` and waits until the proxy serves them. From then on the CA can be read. The
 * loop must not run between the end of `isolate` and proxy_client_stop().
 */
int proxy_client_attach(struct proxy_client *proxy, struct isolate *isolate, struct error *err);
/*
 * Applies the sandbox's plan and rules as they are now, the stored secrets, and `phase`. When it returns,
 * they hold for open connections too.
 */
int proxy_client_update(struct proxy_client *proxy, const char *phase, struct error *err);
/* Ends the proxy and stores the rest of its log. Accepts null. Its memory goes with the loop's next turn. */
void proxy_client_stop(struct proxy_client *proxy);
