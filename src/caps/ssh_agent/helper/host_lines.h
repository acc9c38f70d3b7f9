/* The lines of a known_hosts file, "[@MARKER] HOSTS TYPE KEY", as sshd(8) describes them. No I/O. */
#pragma once

#include "base/slice.h"

enum host_key_status {
    HOST_KEY_UNKNOWN,
    HOST_KEY_KNOWN,
    HOST_KEY_REVOKED, /* whatever other lines say */
};

/* What `text` says of `key` as the key of `host` on its usual port. */
enum host_key_status host_lines_search(struct slice text, const char *host, struct slice key);
