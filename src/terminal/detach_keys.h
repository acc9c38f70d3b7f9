/* Finds the keys that detach a viewer in what its user types. No I/O. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#define USUAL_DETACH_KEYS "ctrl-p,ctrl-q"

enum {
    MAX_DETACH_KEYS = 8,
};

struct detach_keys {
    uint8_t keys[MAX_DETACH_KEYS]; /* as the bytes that a plain terminal sends */
    size_t count;                  /* 0 for none */
    size_t matched;
    struct buf held; /* the bytes of the keys that have matched */
};

/* As Docker spells them: "ctrl-p,ctrl-q" or "ctrl-a,d". "none" gives none. */
int detach_keys_parse(const char *text, struct detach_keys *ret, struct error *err);
void detach_keys_free(struct detach_keys *keys);

/* Appends to `out` what is meant for the job. Returns true at the last of the keys, and drops what follows it. */
bool detach_keys_feed(struct detach_keys *keys, struct slice typed, struct buf *out);
/* After a pause: the job gets the keys that were held back. The rest of them still detach. */
void detach_keys_release(struct detach_keys *keys, struct buf *out);

/* Whether `typed` holds that control key, in any of the forms that terminals have for it. */
bool typed_has_key(struct slice typed, uint8_t key);
