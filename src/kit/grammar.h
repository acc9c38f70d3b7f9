/* The top level of a descriptor (SPEC-v3 §3 to §5). */
#pragma once

#include "kit/shape.h"

extern const struct shape shape_descriptor;
