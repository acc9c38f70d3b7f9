/* What cmocka needs included before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/defs.h"

#define assert_contains(text, part)                                                                                    \
    do {                                                                                                               \
        const char *text_ = (text), *part_ = (part);                                                                   \
        if (!text_ || !strstr(text_, part_))                                                                           \
            fail_msg("\"%s\" does not contain \"%s\"", text_ ?: "(null)", part_);                                      \
    } while (0)
