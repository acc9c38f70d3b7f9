#include "proxy/mask/grpc.h"

#include <arpa/inet.h>

#include "http/bounds.h"

enum {
    PREFIX_BYTES = 5, /* flags, and the length in four bytes */
    COMPRESSED = 1,
    STEP_BYTES = 32 << 10,
    MAX_UNPACKED_BYTES = 4 << 20, /* what gRPC's own clients take by default */
};

void mask_grpc_free(struct mask_grpc *grpc)
{
    inflater_free(grpc->inflater);
    queue_clear(&grpc->message);
}

static void add_prefix(struct queue *out, uint32_t flags, size_t len)
{
    char first = (char)(flags & ~(uint32_t)COMPRESSED);
    uint32_t length = htonl((uint32_t)len);
    queue_add(out, (struct slice){ &first, 1 });
    queue_add(out, (struct slice){ (const char *)&length, sizeof length });
}

static const char *unpack(struct mask_grpc *grpc, struct slice piece)
{
    for (bool more = true; more;) {
        size_t before = grpc->message.len;
        const char *problem = inflater_run(grpc->inflater, &piece, STEP_BYTES, &grpc->message);
        if (problem)
            return problem;
        if (grpc->message.len > MAX_UNPACKED_BYTES)
            return "a compressed gRPC message is over the limit of 4 MiB";
        more = piece.len > 0 || grpc->message.len - before == STEP_BYTES;
    }
    return NULL;
}

static const char *take_compressed(struct mask_grpc *grpc, struct queue *in, size_t len, struct queue *out)
{
    if (!grpc->inflater)
        return "a gRPC message is compressed in a way that the response does not name";
    const char *problem = unpack(grpc, (struct slice){ queue_slice(in).data, len });
    queue_drop(in, len);
    if (problem || grpc->left > 0)
        return problem;
    if (!inflater_is_whole(grpc->inflater))
        return "a compressed gRPC message ends early";
    add_prefix(out, grpc->flags, grpc->message.len);
    queue_move(out, &grpc->message, grpc->message.len);
    return NULL;
}

bool mask_grpc_is_busy(const struct mask_grpc *grpc, const struct queue *in)
{
    return in->len >= (grpc->left > 0 ? 1 : PREFIX_BYTES);
}

const char *mask_grpc_pass(struct mask_grpc *grpc, struct queue *in, struct queue *out)
{
    const char *problem = NULL;
    while (!problem && mask_grpc_is_busy(grpc, in) && out->len < WINDOW_BYTES) {
        if (grpc->left == 0) {
            struct slice prefix = queue_slice(in);
            slice_take_uint(&prefix, 1, &grpc->flags);
            slice_take_uint(&prefix, 4, &grpc->left);
            queue_drop(in, PREFIX_BYTES);
            if (!(grpc->flags & COMPRESSED))
                add_prefix(out, grpc->flags, grpc->left);
        }
        uint32_t len = (uint32_t)MIN(grpc->left, in->len);
        grpc->left -= len;
        if (grpc->flags & COMPRESSED)
            problem = take_compressed(grpc, in, len, out);
        else
            queue_move(out, in, len);
    }
    return problem;
}
