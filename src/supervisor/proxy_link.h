/* One proxy process, and the two sockets to it (wire/proxy.h). Nothing here waits for it for long. */
#pragma once

#include <uv.h>

#include "base/message.h"

struct link;

struct link_handlers {
    void (*event)(void *context, const json_t *event); /* may be hostile */
    void (*lost)(void *context);                       /* from the loop; it must call link_close() */
    void *context;
};

/* Starts a proxy and sends it `start`. `stderr_fd` may be -1. */
int link_open(uv_loop_t *loop, const json_t *start, int stderr_fd, struct link_handlers handlers, struct link **ret,
              struct error *err);
/* `fds` may be null. */
int link_send(struct link *link, const json_t *request, const struct message_fds *fds, struct error *err);
/* Waits for the next reply, and then delivers the events that came before it. `ret` may be null. */
int link_receive(struct link *link, json_t **ret, struct error *err);

/* Asks the proxy to end, and delivers its last events. */
void link_finish(struct link *link);
/* Kills the proxy. Accepts a pointer to null. */
void link_close(struct link **link);
