#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

static inline int64_t monotonic_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* A deadline is a value of monotonic_ms(), or 0 for none. */
static inline bool deadline_has_passed(int64_t deadline_ms)
{
    return deadline_ms != 0 && monotonic_ms() >= deadline_ms;
}

static inline int64_t realtime_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t realtime_ms(void)
{
    return realtime_ns() / 1000000;
}
