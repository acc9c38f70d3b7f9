/* The syntax of git's config files. No I/O. */
#pragma once

#include "base/buf.h"
#include "base/json.h"

enum {
    GIT_MAX_CONFIG_BYTES = 1 << 20
};

/*
 * Returns {name: [value]}, or null where git would fail. Names are spelled as `git config --list` does. A setting
 * without "=" has the value null. Neither names nor values need be UTF-8.
 */
json_t *git_config_parse(struct slice text);

/*
 * Appends `text` with each setting in `changes`, which has the same form, given those values. An empty list removes the
 * setting. All else stays as it is written. False if `text` cannot be parsed.
 */
bool git_config_change(struct slice text, const json_t *changes, struct buf *out);

/* The value that counts for a setting that takes one, or null. */
const char *git_config_last(const json_t *settings, const char *name);
