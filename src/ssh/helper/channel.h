/*
 * One SSH channel, and the descriptors that it is joined to. Nothing here blocks.
 *
 * Almost any call of libssh may read packets, for any channel. Its callbacks therefore only set flags, and
 * channel_move() does the work.
 */
#pragma once

#include <libssh/callbacks.h>
#include <libssh/server.h>
#include <poll.h>

#include "base/buf.h"
#include "ssh/helper/command.h"

enum {
    CHANNEL_WATCHES = 3,
};

/* Bytes on their way to or from `fd`, which is -1 once it has ended. More are taken only when these have all gone. */
struct flow {
    int fd;
    struct buf bytes;
    size_t sent;
};

struct channel {
    ssh_channel ssh; /* null while `opening` */
    struct ssh_channel_callbacks_struct callbacks;
    ssh_message opening; /* the request for a forwarding, until the sandbox has answered */
    struct flow input, output, errors;

    bool is_session;
    struct wishes wishes;
    bool has_started;
    pid_t pid; /* of the session's process, or 0 once it has ended */
    int status;
    int64_t hang_up_ms; /* when the next move is due at the latest, or 0 */

    bool has_lost_reader; /* of its output, on the client's side */
    bool has_unread;      /* libssh holds input */
    bool client_sent_eof, client_closed;
    bool sent_eof, sent_close;
    bool is_finished; /* libssh will queue no more requests for it */
};

struct channel *channel_create(void) __attribute__((returns_nonnull));
/* Hangs up on its process, if that still runs. */
void channel_destroy(struct channel *channel);
/* Answers the client's request to open it. */
bool channel_accept(struct channel *channel, ssh_message request);
/* Drops the output, so that its writer gets EPIPE. */
void channel_drop_output(struct channel *channel);

/* Moves what can be moved now, and tells whether there was anything. Output is sent only if `may_send`. */
bool channel_move(struct channel *channel, bool may_send);
/* What to wait for before the next move, besides the client. */
void channel_watch(const struct channel *channel, struct pollfd watch[CHANNEL_WATCHES]);
