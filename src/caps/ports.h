/*
 * Which ports a sandbox publishes. A port is {hostIp, hostPort, sandboxPort, protocol, family, automatic, name?, kit?}:
 * a hostPort of 0 is chosen at each start, and `family` is the one over which the service is reached.
 */
#pragma once

#include "caps/option.h"
#include "store/record.h"

extern const struct option ports_options[];

enum {
    PORTS_LIMIT = 256,
};

/* `text` is [[HOST_IP:]HOST_PORT:]SANDBOX_PORT[/PROTOCOL]. These change only the settings. */
int ports_publish(struct settings *settings, const char *text, struct error *err);
int ports_unpublish(struct sandbox *sandbox, const char *text, struct error *err);
/* Leaves the choice of each host port to the start, so that a copy of the settings can run beside the original. */
void ports_free_host_ports(struct settings *settings);

bool ports_include(const struct settings *settings, const struct published_port *port);

/* The Kits' ports and the user's. One of the user's replaces a Kit's, and takes over its name and family. */
json_t *ports_wanted(const struct sandbox *sandbox);
/* As they are bound, or as they are wanted when the sandbox is stopped. Never waits for the sandbox. */
json_t *ports_current(const struct sandbox *sandbox);

/* "127.0.0.1:8080" */
char *ports_host_text(const json_t *port);
/* "80/tcp" */
char *ports_sandbox_text(const json_t *port);
