/* Gives the proxy streams to ports in its own sandbox, for requests that mean "this machine" (proxy/inside.h). */
#pragma once

#include "isolate/isolate.h"
#include "supervisor/proxy_link.h"

/* Appends what an "inside" event asks for to the list `wanted`, unless that is full. The event may be hostile. */
void proxy_inside_note(json_t *wanted, const json_t *event);
/* Answers the first few in `wanted` and removes them. It fails only if the proxy does. */
int proxy_inside_answer(json_t *wanted, struct isolate *isolate, struct link *link, struct error *err);
