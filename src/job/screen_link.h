/* The holder's end of job/screen_server.h. A server that crashes or hangs is replaced by one with an empty screen. */
#pragma once

#include <sys/types.h>

#include "base/buf.h"
#include "job/screen_server.h"

struct screen_link {
    pid_t pid;
    int socket;
    uint32_t size;
    /* Output waits here for a moment, so that a key's echo wakes no further process. */
    struct buf unfed;
    int64_t feed_at_ms;
    bool is_answering;  /* no real terminal gets the output, so its questions are answered from here */
    struct buf answers; /* for the job's input */
    bool was_replaced;  /* for the holder to clear */
};

void screen_link_open(struct screen_link *link, uint32_t size);
void screen_link_close(struct screen_link *link);

void screen_link_add(struct screen_link *link, struct slice output);
void screen_link_feed(struct screen_link *link);
/* Feeds first. The reply is appended to `out`, which may be null. */
void screen_link_ask(struct screen_link *link, enum screen_op op, uint32_t view, uint32_t size, struct buf *out);
