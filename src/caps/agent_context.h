/* agent-context@1 and @2: the instruction files that agents read. */
#pragma once

#include "store/record.h"

/* Appends each profile, and the bodies that it points at, to `files` (wire/init.h). */
void context_files(const struct sandbox *sandbox, json_t *files);
