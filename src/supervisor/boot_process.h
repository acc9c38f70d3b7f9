/*
 * A boot waits for init, for hooks and for secrets' commands. The supervisor's loop must wait for none of those, so a child
 * of the supervisor takes the steps, over a control connection like any command's. The child sends its notices and its
 * result straight to whoever asked for the start, on HELPER_CHANNEL_FD. So they learn which step failed even when the
 * supervisor has been stopped or killed.
 */
#pragma once

#include "supervisor/boot.h"
#include "supervisor/supervisor.h"

/*
 * Call it before the proxy and the back end are started, so that the child holds none of their descriptors. It closes
 * `listener`, and keeps `folder_lock` for as long as it may write in the sandbox's folder. Returns our end of its
 * connection. If it ends before the sandbox is ready, the loop is stopped.
 */
int boot_process_start(struct supervisor *supervisor, const struct boot_plan *plan, int listener, int folder_lock,
                       struct error *err);
/* For when nobody is left to hear from it, or the supervisor has a failure of its own to report. */
void boot_process_kill(void);
