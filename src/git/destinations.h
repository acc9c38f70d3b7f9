/* The settings that decide where a push goes, in the form of git/config.h. No I/O. */
#pragma once

#include "base/json.h"

#define GIT_LFS_CONFIG ".lfsconfig"

/* Those among `settings`. */
json_t *git_destinations_of(const json_t *settings);
/* The changes to `settings` after which a push goes where it went with the destinations `before`. */
json_t *git_destinations_to_restore(const json_t *before, const json_t *settings);
