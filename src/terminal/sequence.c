#include "terminal/sequence.h"

static bool take_between(struct slice *in, char first, char last, char *ret)
{
    if (in->len == 0 || in->data[0] < first || in->data[0] > last)
        return false;
    *ret = in->data[0];
    *in = (struct slice){ in->data + 1, in->len - 1 };
    return true;
}

bool sequence_parse(struct slice body, struct sequence *ret)
{
    *ret = (struct sequence){ .count = 1 };
    take_between(&body, '<', '?', &ret->leader);
    char c;
    while (take_between(&body, '0', ';', &c)) {
        if (c <= '9') {
            unsigned *number = &ret->numbers[ret->count - 1];
            *number = MIN(*number * 10 + (unsigned)(c - '0'), SEQUENCE_MAX_VALUE);
            continue;
        }
        if (ret->count == SEQUENCE_MAX_NUMBERS)
            return false;
        if (c == ':')
            ret->after_colon |= 1U << ret->count;
        ret->count++;
    }
    take_between(&body, ' ', '/', &ret->intermediate);
    return take_between(&body, '@', '~', &ret->final) && body.len == 0;
}

bool sequence_is(const struct sequence *sequence, const char *name)
{
    if (sequence->leader && *name++ != sequence->leader)
        return false;
    if (sequence->intermediate && *name++ != sequence->intermediate)
        return false;
    return *name == sequence->final;
}
