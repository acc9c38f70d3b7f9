/* Allocation that ends the process when memory runs out. Bound every size that input controls first. */
#pragma once

#include <stdarg.h>

#include "base/defs.h"

#define NEVER_NULL __attribute__((returns_nonnull, warn_unused_result))

NEVER_NULL void *xmalloc(size_t size);
NEVER_NULL void *xcalloc(size_t count, size_t size);
NEVER_NULL void *xreallocarray(void *pointer, size_t count, size_t size);
NEVER_NULL char *xstrdup(const char *text);
NEVER_NULL char *xstrndup(const char *text, size_t len);
NEVER_NULL char *xasprintf(const char *format, ...) PRINTF_LIKE(1);
NEVER_NULL char *xvasprintf(const char *format, va_list args) __attribute__((format(printf, 1, 0)));

/* Joins strings in one allocation, where xasprintf() would leave copies in the memory that it outgrows. */
#define JOIN_SECRET(...) join_secret((const char *const[]){ __VA_ARGS__, NULL })
NEVER_NULL char *join_secret(const char *const *parts);

/* Overwrites and frees a string that held a secret. Accepts null. */
void free_secret(char **secret);
#define AUTO_SECRET CLEANUP(free_secret)

/* Frees `*text` and puts `owned`, which may be null, in its place. */
static inline void text_replace(char **text, char *owned)
{
    free(*text);
    *text = owned;
}
