/* What a sandbox can really reach: its Kits' surface, as the user's own choices widen or narrow it. */
#pragma once

#include "store/record.h"

/* Sorted lines, as in a plan's surface. */
json_t *reach_surface(const struct sandbox *sandbox);
