/*
 * A descriptor or a timer on the loop, which its owner can close at any time, also from its callback. libuv needs a
 * handle's memory until the loop's next turn, so a watch has memory of its own, and its owner can go at once.
 */
#pragma once

#include <uv.h>

struct watch;

/* Takes ownership of `fd`, also on failure, when it returns null. The descriptor then no longer blocks. */
struct watch *watch_readable(uv_loop_t *loop, int fd, void (*ready)(void *context), void *context);
struct watch *watch_timer(uv_loop_t *loop, uint64_t delay_ms, void (*due)(void *context), void *context);

/* These are for the watch of a descriptor. */
int watch_fd(const struct watch *watch);
void watch_pause(struct watch *watch);
void watch_resume(struct watch *watch);
/* Closes the watch, and returns the descriptor. */
int watch_release(struct watch **watch);

/* Accepts a pointer to null. */
void watch_close(struct watch **watch);
