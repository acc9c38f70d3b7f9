/* The event socket of wire/proxy.h. Sending never blocks. */
#pragma once

#include "proxy/enforcer.h"

/* Takes over `fd`. */
void events_start(int fd);
/* Sends what is waiting, as far as the socket takes it. */
void events_flush(void);
/* Waits until everything has been sent. */
void events_finish(void);

/* Takes over `event`, and never drops it. */
void events_send(json_t *event);

/* `request` may be null. */
void events_log_allowed(const struct target *target, const struct http_head *request, const struct verdict *verdict);
/* For an allowed connection whose requests one would expect to see. */
void events_log_unread(const struct target *target, const struct verdict *verdict, const char *reason);
/* An entry of its own, after the request's. */
void events_log_masked(const struct target *target, const struct http_head *request);
void events_log_refusal(const struct target *target, const struct http_head *request, const struct refusal *refusal);
