/* dockerd@1: starting the engine in a guest. guest.h has its disk and its rights. */
#pragma once

#include "store/record.h"

/* If the plan has an engine that starts by itself: starts it through `control`, and waits until it answers. */
int dockerd_start(const struct sandbox *sandbox, int dir, int control, struct error *err);
