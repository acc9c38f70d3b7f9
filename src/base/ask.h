#pragma once

#include "base/error.h"

/* Asks on the terminal, and refuses on anything but yes. Without one it refuses with `subject`: "this needs". */
int ask_approval(const char *subject, struct error *err);
