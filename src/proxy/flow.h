/* A message on its way through the proxy: one side fills it while the other drains it. */
#pragma once

#include "http/bounds.h"
#include "http/http.h"
#include "http/queue.h"

struct flow {
    struct http_head head;
    struct queue body;
    struct http_fields trailers;
    bool started; /* `head` is complete */
    bool ended;   /* nothing more will be added */
};

static inline void flow_free(struct flow *flow)
{
    http_head_free(&flow->head);
    queue_clear(&flow->body);
    http_fields_free(&flow->trailers);
    *flow = (struct flow){ 0 };
}

static inline bool flow_has_room(const struct flow *flow)
{
    return flow->body.len < WINDOW_BYTES / 2;
}

static inline bool flow_is_drained(const struct flow *flow)
{
    return flow->ended && flow->body.len == 0;
}
