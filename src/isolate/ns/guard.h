#pragma once

#include "isolate/isolate.h"
#include "isolate/ns/broker.h"

/*
 * Has one held system call answered, without waiting. `init` is a pidfd of the sandbox's init. `on_other_user`, which may
 * be null, is called before a process becomes root, or any user but the usual one.
 */
void guard_answer(int notifications, pid_t init_pid, int init, const struct isolate_spec *spec,
                  const struct broker *broker, void (*on_other_user)(void));
/* Ends the children that are still answering. */
void guard_stop(void);
