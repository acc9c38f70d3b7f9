/*
 * Messages between kitbox's processes on a blocking stream socket: a four-byte big-endian length, then one
 * JSON object. Descriptors ride on the first byte. A request names its "op"; a failure is {"error",
 * "errno", "refused"}.
 */
#pragma once

#include "base/json.h"

enum {
    MESSAGE_MAX_BYTES = 16 << 20,
    MESSAGE_MAX_FDS = 8,
};

struct message_fds {
    int fd[MESSAGE_MAX_FDS];
    size_t count;
};

void message_fds_close(struct message_fds *fds);
#define AUTO_FDS CLEANUP(message_fds_close)

/* These return a negative errno; -EPIPE means that the peer is gone. `fds` may be null. */
int message_send(int sock, const json_t *message, const struct message_fds *fds);
/* Descriptors that arrive are closed when `fds` is null. */
int message_receive(int sock, json_t **ret, struct message_fds *fds);

/* Sends {} when `r` is not negative, and otherwise the failure in `err`. */
int message_send_result(int sock, int r, const struct error *err);
/* Receives a reply from `peer`, and turns a reported failure into `err`. `ret` may be null. */
int message_receive_reply(int sock, const char *peer, json_t **ret, struct message_fds *fds, struct error *err);

/* Its two halves, for a caller that must tell a peer that has gone from one that reports a failure. */
int message_await(int sock, const char *peer, json_t **ret, struct message_fds *fds, struct error *err);
int message_check_reply(const json_t *reply, struct error *err);

/* The bytes-and-descriptors layer below. Receiving returns the count of bytes, which may be short. */
int send_with_fds(int sock, const void *data, size_t len, const struct message_fds *fds);
ssize_t receive_with_fds(int sock, void *data, size_t len, struct message_fds *fds);
