/* The two ends of wire/watch.h. */
#pragma once

#include "base/buf.h"
#include "base/error.h"
#include "wire/watch.h"

/* The process on the host, whose root is the export of the folders, read-only. It ends with their file server. */
int watch_host_main(void);
/*
 * Answers the guest on `stream` for the paths below `root`. Returns when the guest hangs up or breaks the protocol, or
 * when `ended`, which may be -1, can be read.
 */
void watch_host_serve(int stream, int root, int ended);

/* For the sandbox's init, while it has CAP_SYS_ADMIN: loads the filter, and returns its listener. */
int watch_intercept(struct error *err);
/* The server in the guest, a child of its PID 1. Returns when the sandbox has ended. */
int watch_guest_main(int listener, int stream);
