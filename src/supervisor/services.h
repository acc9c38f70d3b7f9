/*
 * Runs a sandbox's services (caps/service.h). Init keeps each endpoint open for us, so it outlives a helper: while one
 * is started again, its clients wait in the sandbox. Nothing here waits for the sandbox, a target or the user.
 */
#pragma once

#include "caps/service.h"
#include "isolate/isolate.h"

enum {
    SERVICES_CLIENT_LIMIT = 512, /* of all of them together; further ones wait */
};

struct services;

/* `dir` is the sandbox's folder. It and `isolate` must outlive the result. */
struct services *services_open(uv_loop_t *loop, struct isolate *isolate, int dir);
/* Ends all of them. Accepts null. */
void services_close(struct services *services);

/*
 * Makes these the sandbox's services. One that is unchanged keeps its connections. One that is changed or gone is dead
 * when this returns, with its children and connections. New ones are on their way up, and their warnings are appended
 * to `warnings`. A list that is refused changes nothing.
 */
int services_apply(struct services *services, const service_list *wanted, struct strv *warnings, struct error *err);

struct services_waiter {
    void (*done)(struct services_waiter *waiter, int result, const struct error *err);
    void *data;
};

/* Calls `done` once each new service has its endpoint and a confined helper, or one has failed. That may be at once. */
void services_await(struct services *services, struct services_waiter *waiter);
/* Accepts a waiter that does not wait, and null for `services`. */
void services_cancel(struct services *services, const struct services_waiter *waiter);
