/* What the files behind supervisor/services.h share. */
#pragma once

#include "supervisor/service_watch.h"
#include "supervisor/services.h"

struct services {
    uv_loop_t *loop;
    struct isolate *isolate;
    int dir;
    LIST_TYPE(struct service_run *) runs;
    size_t client_count, client_limit; /* of all runs */
    LIST_TYPE(struct services_waiter *) waiters;
    struct watch *deadline; /* for the waiters */
    json_int_t next_listener;
    bool has_descriptors; /* our limit has been raised for the clients' lines */
};

/* A timer whose delay doubles with each failure in a row. */
struct retry {
    struct watch *timer;
    uint64_t delay_ms;
    uint64_t tried_at;
};

/* One service that is wanted. Its endpoint and its helper come up, fail and come back apart from each other. */
struct service_run {
    struct services *services;
    struct service service;
    bool is_new; /* it has not been up yet */
    int failure; /* why not, as a negative errno; 0 while it may still come */
    struct error why;

    json_int_t listener;     /* the number by which init knows the endpoint */
    struct watch *listening; /* the "endpoint" stream */
    bool listens;
    struct watch *accepting; /* the "accept" stream for the next client */
    struct retry listen_retry, accept_retry;

    pid_t pid; /* of the helper, and of its process group; 0 without one */
    struct watch *channel;
    bool serves;
    struct retry helper_retry;

    LIST_TYPE(struct service_line *) lines; /* one for each client */
    struct question *question;              /* the one that the user is being asked */
};

/* services.c */
void retry_note_try(struct service_run *run, struct retry *retry);
void retry_later(struct service_run *run, struct retry *retry, void (*again)(void *run));
/* The endpoint or the helper has come up. */
void service_progressed(struct service_run *run);
/* One of them has failed. Whoever waits for the service hears of it, and otherwise the log. */
void service_failed(struct service_run *run, int code, const struct error *err);

/* service_endpoint.c */
void service_endpoint_open(struct service_run *run);
void service_endpoint_close(struct service_run *run);
/* Takes the next client if the service is up and has room, and otherwise leaves it waiting. */
void service_endpoint_admit(struct service_run *run);

/* service_process.c */
void service_process_start(struct service_run *run);
/* Returns when the helper and its children are dead. */
void service_process_stop(struct service_run *run);
bool service_process_has_room(const struct service_run *run);
/* Passes a client to the helper. The caller still closes `stream`. */
void service_process_pass(struct service_run *run, int stream);

/* service_line.c */
/* Takes ownership of `fd`. */
int service_line_open(struct service_run *run, int fd);
/* For lines whose processes have been killed: waits until those are gone, and closes the lines. */
void service_lines_close(struct service_run *run);
