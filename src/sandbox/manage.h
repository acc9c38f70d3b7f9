/*
 * A sandbox's life, from the commands' side. Each step holds a lock on that sandbox's folder, and on no
 * other's. Those that return a descriptor return a connection to the running sandbox's supervisor.
 */
#pragma once

#include "store/record.h"

/* Stores and starts a sandbox whose layout is prepared. On failure nothing of it is left. */
int manage_create(const struct sandbox *sandbox, struct error *err);
/*
 * Starts the sandbox unless it runs. `sandbox` is read again, since it may have changed while we waited. With `rescue`,
 * it starts however often it has filled a disk. The deadline (base/clock.h) ends the wait for a boot, which a hook can
 * keep from ever finishing.
 */
int manage_attach(struct sandbox *sandbox, bool rescue, int64_t deadline_ms, struct error *err);
/*
 * Stores another plan and settings for the root that the sandbox has, and has them take hold if it runs (started.h).
 * `sandbox` is read again. Returns -EAGAIN if another command has changed either since `sandbox` was read.
 */
int manage_revise(struct sandbox *sandbox, json_t *plan, const struct settings *settings, struct error *err);
/* Gives `current` the plan and settings of `next`, and a fresh root. If that does not start, `current` is put back. */
int manage_replace(const struct sandbox *current, struct sandbox *next, struct error *err);

/* Waits for the lock, and returns the folder that bears it. Fails if the sandbox has gone meanwhile. */
int manage_lock(const struct sandbox *sandbox, struct error *err);
/* The same for one that is not stored yet. Its folder is made, and no sweep takes that while it is locked. */
int manage_lock_new(const struct sandbox *sandbox, struct error *err);

int manage_stop(const struct sandbox *sandbox, struct error *err);
/* The first refuses while a clone holds work that was not fetched; the second does not ask. */
int manage_remove(const struct sandbox *sandbox, struct error *err);
int manage_discard(const struct sandbox *sandbox, struct error *err);
/* Refuses while the sandbox holds work that exists nowhere else. */
int manage_check_removal(const struct sandbox *sandbox, struct error *err);

/* Removes the sandbox if it is ephemeral, stopped and not in use, and tells whether it did. */
bool manage_collect(const struct sandbox *sandbox);
