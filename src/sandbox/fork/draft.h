#pragma once

#include "store/record.h"

/* Fills the zeroed `ret` with the record of a fork: that of `source`, for another name and id. Nothing is stored. */
void fork_draft(const struct sandbox *source, const char *name, struct sandbox *ret);
