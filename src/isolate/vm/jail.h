/* The root filesystem of one of a VM's host processes: the host's programs, read-only, and what it is handed. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* In a mount namespace of the caller's own, as a user that it has an id for. Returns the empty root. */
int jail_begin(struct error *err);
int jail_add_programs(int jail, struct error *err);
/* Attaches `mount`, or passes on its error, at `path`, whose folders are made. */
int jail_add(int jail, int mount, const char *path, struct error *err);
/* Makes it "/", read-only. */
int jail_enter(int jail, struct error *err);
/* The next program has the capabilities `rights`, and can never gain any. */
int jail_limit(uint32_t rights, struct error *err);

/* For root, from outside: a mount for /dev with copies of these nodes, which every user may open. */
int jail_devices(const struct strv *nodes);

/* Runs `argv` with an empty environment, `console` for its output, and `fds` from number 3 on. Returns on failure. */
int jail_exec(int program, const char *const *argv, int console, const int *fds, size_t fd_count, struct error *err);
