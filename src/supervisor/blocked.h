/* Puts the proxy's refusals in the sandbox's queue of blocked requests. Until the first one, it does nothing. */
#pragma once

#include <uv.h>

#include "store/record.h"

struct blocked;

/* `sandbox` and `dir`, its folder, outlive the result. */
struct blocked *blocked_open(uv_loop_t *loop, const struct sandbox *sandbox, int dir);
/* Takes a "log" event of the proxy, which may be hostile. */
void blocked_note(struct blocked *blocked, const json_t *event, const char *phase);
/* Stores what is left. */
void blocked_close(struct blocked *blocked);
