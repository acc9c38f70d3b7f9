/* Judges all that the proxy wrote on one connection, by reading it as the peer would. */
#pragma once

#include "http/http.h"

/* Calls `visit` for each request, and returns how many there were. */
size_t wiretap_requests(struct slice sent, bool is_http2, void (*visit)(const struct http_head *head));
/* The responses to an HTTP/1.1 client must be well formed, and framed as its requests make it expect. */
void wiretap_responses(struct slice requests, struct slice responses);
