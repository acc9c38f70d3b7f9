/* Scope-exit cleanup and the few macros that every file uses. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define ARRAY_LEN(array) (sizeof(array) / sizeof((array)[0]))
#define TABLE_EACH(row, table) for (__typeof__(&(table)[0]) row = (table); row < (table) + ARRAY_LEN(table); row++)

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define UNUSED __attribute__((unused))
#define CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE CLEANUP(free_pointer)
#define AUTO_CLOSE CLEANUP(close_fd)

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

/* Closes *fd if it is open and marks it closed. Leaves errno alone. */
static inline void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

#define take_ptr(pointer)                                                                                              \
    ({                                                                                                                 \
        __typeof__(*(pointer)) taken_ = *(pointer);                                                                    \
        *(pointer) = NULL;                                                                                             \
        taken_;                                                                                                        \
    })

/* -errno after a failed call. Always negative, which the compiler cannot tell of errno itself. */
static inline int negative_errno(void)
{
    int code = -errno;
    return code < 0 ? code : -EIO;
}

/* A null string equals nothing, not even another null. */
static inline bool streq(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

/* What follows `prefix` in `text`, or null when `text` does not start with it. */
static inline const char *after_prefix(const char *text, const char *prefix)
{
    size_t len = strlen(prefix);
    return strncmp(text, prefix, len) == 0 ? text + len : NULL;
}
