/* libfuse's low-level interface, as its oldest supported version has it. */
#pragma once

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>
