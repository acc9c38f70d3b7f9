/* The one process that lives as long as a sandbox runs. It owns the back end and the proxy, and serves control.h. */
#pragma once

#include "base/message.h"
#include "isolate/isolate.h"
#include "sandbox/private/views.h"
#include "supervisor/proxy_client.h"
#include "supervisor/services.h"

struct supervisor {
    uv_loop_t *loop;
    struct sandbox sandbox;
    int dir;
    struct isolate_spec spec;
    struct private_views views; /* mounted as long as we run; their lock is not held */
    struct isolate *isolate;
    struct proxy_client *proxy;
    struct services *services;
    struct strv service_warnings; /* for the next command that waits for the services */
    const char *phase;

    uv_poll_t listener;
    uv_timer_t idle;
    unsigned users; /* connections and held jobs that keep the sandbox running */
    bool ready;
    bool stays_up; /* its plan keeps it from stopping itself */
    bool pinned;   /* the user has done that, with run -d */
};

/* From one call to the other, the sandbox does not stop itself. */
void supervisor_begin_use(struct supervisor *supervisor);
void supervisor_end_use(struct supervisor *supervisor);

/* Makes the services of `sandbox`, in the present phase, those that run. */
int supervisor_apply_services(struct supervisor *supervisor, const struct sandbox *sandbox, struct error *err);

/* Takes a stream and a file out of `fds`, and copies the one to the other. */
int recorder_start(uv_loop_t *loop, struct message_fds *fds, struct error *err);

/* Serves the requests that come on `listener`, on `starter` from whoever started us, and on `boot`, which it takes over. */
int requests_serve(struct supervisor *supervisor, int listener, int starter, int boot, struct error *err);
