/* The headers on which many frameworks act in place of a request's real method or path. */
#pragma once

#include "base/slice.h"

enum override {
    OVERRIDES_NOTHING,
    OVERRIDES_METHOD,
    OVERRIDES_PATH,
};

enum override override_of(struct slice name);
