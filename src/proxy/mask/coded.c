#include "proxy/mask/coded.h"

enum {
    STEP_BYTES = 128 << 10,
    UNDECIDED_BYTES = 1 << 20,
    /* A stored body stays this far behind the search, so that no part of a secret is out when all of it is seen. */
    LAG_BYTES = 256 << 10,
};

void mask_coded_free(struct mask_coded *coded)
{
    inflater_free(coded->inflater);
    queue_clear(&coded->searched);
    mask_stream_free(&coded->search);
}

void mask_coded_unpack(struct mask_coded *coded)
{
    coded->form = CODED_UNPACKED;
    coded->busy = true;
    inflater_restart(coded->inflater);
}

/* `out` is empty. What was used of `in` goes to `used`, or is dropped if that is null. */
static const char *inflate_step(struct mask_coded *coded, struct queue *in, struct queue *used, struct queue *out)
{
    struct slice rest = queue_slice(in);
    const char *problem = inflater_run(coded->inflater, &rest, STEP_BYTES, out);
    if (used)
        queue_move(used, in, in->len - rest.len);
    else
        queue_drop(in, in->len - rest.len);
    coded->busy = out->len == STEP_BYTES || in->len > 0;
    return problem;
}

static const char *search_step(struct mask_coded *coded, const struct masker *masker, struct queue *in, bool ended)
{
    struct queue unpacked = { 0 }, masked = { 0 };
    const char *problem = inflate_step(coded, in, &coded->searched, &unpacked);
    mask_stream_pass(&coded->search, masker, &unpacked, ended && !coded->busy, &masked);
    queue_clear(&masked);
    return problem;
}

static void decide(struct mask_coded *coded, bool complete)
{
    bool is_large = coded->searched.len > UNDECIDED_BYTES;
    if (coded->search.progress.found || (is_large && !coded->has_length))
        mask_coded_unpack(coded);
    else if (complete || is_large)
        coded->form = CODED_AS_STORED;
}

const char *mask_coded_pass(struct mask_coded *coded, const struct masker *masker, struct queue *in, bool ended,
                            struct queue *out)
{
    const char *problem;
    if (coded->form == CODED_UNPACKED) {
        problem = inflate_step(coded, coded->searched.len > 0 ? &coded->searched : in, NULL, out);
        coded->busy |= in->len > 0;
    } else {
        problem = search_step(coded, masker, in, ended);
    }
    bool complete = ended && !coded->busy;
    if (problem)
        return problem;
    if (complete && !inflater_is_whole(coded->inflater))
        return "its compressed content ends early";

    if (coded->form == CODED_UNDECIDED)
        decide(coded, complete);
    if (coded->form != CODED_AS_STORED)
        return NULL;
    if (coded->search.progress.found)
        return "its compressed content holds a secret, past the first 1 MiB in which that can be masked";
    size_t kept = complete ? 0 : MIN(coded->searched.len, LAG_BYTES);
    queue_move(out, &coded->searched, coded->searched.len - kept);
    return NULL;
}
