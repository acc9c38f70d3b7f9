/* What the back end is to build for a sandbox. */
#pragma once

#include "isolate/isolate.h"
#include "sandbox/private/views.h"
#include "store/record.h"

/* Fills a zeroed `spec`, which lasts as long as the supervisor. */
int spec_make(const struct sandbox *sandbox, struct isolate_spec *spec, struct private_views *views, struct error *err);
