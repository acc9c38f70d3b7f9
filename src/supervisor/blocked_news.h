/* Tells the user of new blocked requests: on the terminals that watch the sandbox, or else on the desktop. */
#pragma once

#include <uv.h>

#include "base/message.h"
#include "store/record.h"

/* These entries have just joined the queue. `sandbox` lasts until blocked_news_end(). */
void blocked_news_add(uv_loop_t *loop, const struct sandbox *sandbox, const struct strv *ids);
/* Serves "news" of wire/control.h, and takes the socket out of `fds`. */
int blocked_news_subscribe(const json_t *request, struct message_fds *fds, struct error *err);
void blocked_news_end(void);
