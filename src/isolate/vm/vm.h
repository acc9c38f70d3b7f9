#pragma once

#include "isolate/isolate.h"

extern const struct isolate_backend vm_backend;
