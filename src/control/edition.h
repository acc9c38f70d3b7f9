/* A supervisor gives this number in its answer to "stay", so that a newer command can tell that it is older. */
#pragma once

enum {
    SANDBOX_EDITION = 1 /* raised when sandboxes gain a protection that takes a new start */
};
