/* The messages of an SSH agent on a blocking socket. Each follows its length, which has four bytes. */
#pragma once

#include "base/buf.h"

enum {
    SSH_MESSAGE_LIMIT = 127 << 10,
};

/* These return a negative errno. The first appends to `message`. */
int ssh_message_read(int sock, struct buf *message);
int ssh_message_write(int sock, struct slice message);
