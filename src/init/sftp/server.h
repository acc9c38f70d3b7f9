/* An SFTP server, which acts with the rights of its process. A relative path starts at the working folder. */
#pragma once

#include <dirent.h>

#include "base/buf.h"

enum {
    SFTP_MAX_HANDLES = 512,
};

/* It starts zeroed, but for the last three members. */
struct sftp {
    struct handle {
        bool is_open;
        int fd;
        DIR *folder; /* null for a file; it owns `fd` */
    } handles[SFTP_MAX_HANDLES];

    const char *home;
    struct slice passwd, group; /* the text of the files in /etc */
};

void sftp_free(struct sftp *sftp);

/*
 * Takes a request off the front of `in`, carries it out, and appends its one reply to `out`. Returns 1, or 0 if the
 * request is not whole yet. -EBADMSG means that `in` is not SFTP.
 */
int sftp_answer(struct sftp *sftp, struct slice *in, struct buf *out);
