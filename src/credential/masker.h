/*
 * Finds given texts in bytes and overwrites them with stars, so that no length changes. No I/O.
 *
 * Any character of a text may be escaped (credential/escape.h) or in the other letter case. "-" also stands for "+" and
 * "_" for "/", which covers both alphabets of base64. Every byte that is part of any match is overwritten.
 */
#pragma once

#include "base/slice.h"

enum {
    MASK_BYTE = '*',
    /* A shorter text would be found by chance in ordinary downloads. For this length, that is once in 4 TB. */
    MASK_SHORTEST = 6,
    /* So one of these lengths is sought only as a word of its own, and only in text; see `struct mask_progress`. */
    MASK_SHORTEST_WORD = 4,
    /* So many characters at the start of a text decide whether a stream is held back; see masker_apply(). */
    MASK_OPENING = 4,
};

struct masker;

struct masker *masker_new(void) __attribute__((returns_nonnull));
/* Accepts null. */
void masker_free(struct masker *masker);
/* Copies `given`, which is printable ASCII. One that is shorter than MASK_SHORTEST_WORD is ignored. */
void masker_add(struct masker *masker, struct slice given);
/* The most bytes that one match can take. */
size_t masker_reach(const struct masker *masker);

/* What a stream remembers between its pieces. It starts zeroed, but for `is_text`. */
struct mask_progress {
    bool is_text;
    bool in_word; /* the last settled byte was a letter or a digit */
    size_t owed;  /* so many of the bytes that were held back end a match that has already been overwritten */
    bool found;
};

/*
 * Masks `data`, and returns how many bytes are settled. The others may be the start of a match. They are left as they
 * are, and must be given again in front of the next piece. With `last`, all are settled.
 *
 * A client that can have its own words echoed sees which of them are held back. If only a text's true start were, it
 * could guess a secret one character after another. So once the first MASK_OPENING characters agree, whatever
 * could be a secret of that length is held back, right or wrong.
 */
size_t masker_apply(const struct masker *masker, char *data, size_t len, bool last, struct mask_progress *progress);
