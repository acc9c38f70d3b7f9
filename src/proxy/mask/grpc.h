/*
 * Follows the messages of gRPC, gRPC-Web and Connect, and unpacks those that are compressed: each message says for
 * itself whether it is, so the result is still valid. No I/O.
 */
#pragma once

#include "proxy/mask/inflater.h"

/* It starts zeroed. Without an `inflater`, no message may be compressed. */
struct mask_grpc {
    struct inflater *inflater;
    uint32_t flags;
    uint32_t left;        /* of the current message */
    struct queue message; /* what has been unpacked of it */
};

void mask_grpc_free(struct mask_grpc *grpc);

/*
 * Leaves in `in` what is too short to read, and what follows once it has unpacked a message and `out` is large.
 * `out` still has to be masked. Returns null, or why the messages cannot be searched.
 */
const char *mask_grpc_pass(struct mask_grpc *grpc, struct queue *in, struct queue *out);
/* Whether another call would take more of `in`. */
bool mask_grpc_is_busy(const struct mask_grpc *grpc, const struct queue *in);
