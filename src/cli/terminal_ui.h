/* The library's user, as the command line has one: on standard error. */
#pragma once

#include "base/ui.h"

extern const struct ui terminal_ui;
