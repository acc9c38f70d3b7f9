/* The parts of a control sequence: CSI, a leader such as "?", numbers, an intermediate such as "$", and a final letter. */
#pragma once

#include "base/slice.h"

enum {
    SEQUENCE_MAX_NUMBERS = 32,
    SEQUENCE_MAX_VALUE = 65535, /* a greater number counts as this */
};

struct sequence {
    char leader, intermediate, final; /* the first two may be NUL */
    unsigned count;                   /* at least one, since a missing number is zero */
    unsigned numbers[SEQUENCE_MAX_NUMBERS];
    uint32_t after_colon; /* a bit for each number that belongs to the one before it */
};

/* `body` is what follows CSI, up to and with the final letter. False if it is malformed, or has too many numbers. */
bool sequence_parse(struct slice body, struct sequence *ret);

/* `name` is the sequence without its numbers, such as "?$p". */
bool sequence_is(const struct sequence *sequence, const char *name);

static inline unsigned sequence_number(const struct sequence *sequence, unsigned index)
{
    return index < sequence->count ? sequence->numbers[index] : 0;
}
