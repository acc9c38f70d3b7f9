/*
 * A body that is compressed although the proxy asked for none. No I/O.
 *
 * It may be a stored object, whose client wants these very bytes. It may also hold a secret, which can be masked only
 * in the unpacked form, and the response's head has to say which form follows. So at first the body is kept and
 * searched. If that finds nothing, it is passed on as stored, and is cut off should a secret turn up later.
 */
#pragma once

#include "proxy/mask/inflater.h"
#include "proxy/mask/stream.h"

enum coded_form {
    CODED_UNDECIDED,
    CODED_AS_STORED,
    CODED_UNPACKED,
};

/* It starts zeroed, with `inflater` set. */
struct mask_coded {
    struct inflater *inflater;
    enum coded_form form;
    bool has_length;
    bool busy;             /* there is more to do, even without more input */
    struct queue searched; /* compressed bytes that have been neither passed on nor unpacked for the client */
    struct mask_stream search;
};

void mask_coded_free(struct mask_coded *coded);
/* Decides for CODED_UNPACKED. */
void mask_coded_unpack(struct mask_coded *coded);

/*
 * Does a bounded step of work. `out` gets the body in the form that was decided on, and still has to be masked.
 * With `ended`, nothing follows `in`, and the body is complete once `busy` is unset. Returns null, or why it stops.
 */
const char *mask_coded_pass(struct mask_coded *coded, const struct masker *masker, struct queue *in, bool ended,
                            struct queue *out);
