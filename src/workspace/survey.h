#pragma once

#include "base/json.h"

/*
 * Lists what in a workspace could make the host's git run a program. Each key of `found` describes one such thing, in
 * printable text, and its value changes when the thing does. Returns whether it could look everywhere.
 */
bool survey_workspace(const char *workspace, json_t *found);
