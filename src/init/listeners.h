/*
 * Each stream has a process of its own, so the one that makes a listener is not the one that accepts its clients. A
 * socket with a name could pass it between them, but the workload could take that name first, or borrow the listener.
 * So the maker leaves the listener with init's first process, from which the processes of later streams inherit it.
 */
#pragma once

#include <sys/types.h>

#include "base/json.h"

/* For the first process. */
int listeners_begin(void);
/* Before each fork: takes in what has been left. */
void listeners_collect(void);
/* A listener goes with the process that made it. */
void listeners_forget(pid_t maker);

/* For the process of a stream. Leaves `listener` there, under the host's `number`. Returns a negative errno. */
int listeners_leave(json_int_t number, int listener);
/* Returns the listener with this number, or -1. */
int listeners_take(json_int_t number);
/* Closes what was inherited, which would otherwise stay open for as long as this process runs. */
void listeners_drop(void);
