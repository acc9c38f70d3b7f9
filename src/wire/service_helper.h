/*
 * The frame of a service's helper program (caps/service.h). Its main() calls env_use() and service_helper_main(),
 * which confines the program and then forks a process for each client. So a helper is plain blocking code for one
 * client, whose state no other client can touch.
 */
#pragma once

#include "base/json.h"
#include "wire/service.h"

struct service_client {
    int stream; /* blocks */
    int line;   /* for the requests below */
    const json_t *config;
    size_t target_count;
    bool datagrams; /* the endpoint is a UDP port, and the stream is as in wire/datagrams.h */
};

struct service_helper {
    /* May be null. It runs once, before the confinement, with the service's folder as the working folder. */
    void (*prepare)(void);
    void (*serve)(const struct service_client *client);
};

__attribute__((noreturn)) void service_helper_main(const struct service_helper *helper);

/*
 * Requests to the supervisor. They return a negative errno, which is SERVICE_UNDECLARED for what the service has not declared.
 * A confined process cannot call sendmsg(), which could name another address: use write() or send().
 */

/* Returns a blocking socket that is connected to the target of this index. */
int service_connect(int line, size_t target);
/* Returns a descriptor from which to read the file of this index. */
int service_open(int line, size_t file);
/* Adds a line, given without its end, to the journal. */
int service_record(int line, const char *text);
/* Asks the user the service's question, with `details` below it. Returns 0 for yes, and -EPERM for no. */
int service_confirm(int line, const char *details);

/*
 * A `serve` that passes everything unchanged between the client and the first target that does not refuse it. For UDP,
 * each of the sandbox's sockets gets its own on the host.
 */
void service_relay(const struct service_client *client);
