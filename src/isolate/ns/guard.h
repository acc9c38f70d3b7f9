#pragma once

#include <stdbool.h>

/*
 * Answers one system call that the filter has held for us. `init` is a pidfd of the sandbox's init.
 * Returns whether the call showed a process becoming root.
 */
bool guard_answer(int notifications, int init);
