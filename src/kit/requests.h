/* A descriptor's `capabilities`: requests, groups of them, and the rules within a declaration block. */
#pragma once

#include "kit/shape.h"

extern const struct shape shape_capabilities;

/*
 * The requests of a decoded `capabilities` list (kit/capability.h), with groups flattened in place. Each has the
 * index of its `item`. They share their configs with the list.
 */
json_t *requests_of(const json_t *items);
