/*
 * What the supervisor does for a confined helper. None of it waits for another process. Each returns a negative errno,
 * which is SERVICE_UNDECLARED for what the service has not declared.
 */
#pragma once

#include "caps/service.h"
#include "wire/service.h"

/* Returns a socket that does not block, and may still be connecting. */
int service_connect_target(const struct service *service, size_t index);
/* Returns a descriptor for reading. */
int service_open_file(const struct service *service, size_t index);
/* `dir` is the sandbox's folder, and `text` a line without its end. */
int service_add_to_journal(const struct service *service, int dir, struct slice text);
