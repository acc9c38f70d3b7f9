/* The thread whose system call the filter holds. These return a negative errno. */
#pragma once

#include <limits.h>
#include <linux/seccomp.h>
#include <sys/types.h>

#include "base/defs.h"

/* Its folder in /proc. Whatever is learnt through a pid counts only if caller_waits() holds afterwards. */
int caller_open(const struct seccomp_notif *held);
bool caller_waits(int notifications, const struct seccomp_notif *held);

int caller_read(const struct seccomp_notif *held, uint64_t address, void *data, size_t len);
int caller_read_path(const struct seccomp_notif *held, uint64_t address, char path[static PATH_MAX]);
int caller_write(const struct seccomp_notif *held, uint64_t address, const void *data, size_t len);
/* Our own descriptor for the file that it has open as `fd`. `process` is from caller_open(). */
int caller_take_fd(const struct seccomp_notif *held, int process, int fd);
/* Its process id as the sandbox knows it, or 0. */
pid_t caller_inner_pid(int process);
/* Whether a signal has come for it, and waits for the call's end. */
bool caller_is_signalled(int process);
/* Whether it may have Landlock rules beyond those of the sandbox. */
bool caller_may_be_confined(int process);

/*
 * Takes on its root, its ids and its rights over files, and keeps the capabilities in `extra_rights` too. For a child
 * that has entered the sandbox's user namespace.
 */
int caller_become(int process, uint32_t extra_rights);

/* Ends the call with `result`, a count or a negative errno. */
void caller_answer(int notifications, const struct seccomp_notif *held, int64_t result);
/* Lets the kernel make the call. It reads the arguments anew, so this must be safe whatever they have become. */
void caller_continue(int notifications, const struct seccomp_notif *held);
/* Gives it a copy of `fd`, and returns the number. `flags` are SECCOMP_ADDFD_FLAG_*, and SETFD uses `number`. */
int caller_give_fd(int notifications, const struct seccomp_notif *held, int fd, uint32_t flags, int number,
                   bool close_on_exec);
