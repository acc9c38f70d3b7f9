/* Rules for shared folders: an object from a host path, which need not be UTF-8, to its strictest enum cover_kind. */
#pragma once

#include "base/json.h"
#include "linux/share.h"

void rules_add(json_t *rules, const char *path, enum cover_kind kind);
/*
 * Returns where `path` leads, even if nothing is there yet. A sandbox that replaced a link on the way could make the same
 * path lead to files of its own, so each such link is pinned.
 */
char *rules_pin_links(json_t *rules, const char *path) __attribute__((returns_nonnull));
/* Covers what `path` leads to, if that exists. */
void rules_add_through_links(json_t *rules, const char *path, enum cover_kind kind);
