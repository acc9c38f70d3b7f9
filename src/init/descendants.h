/* The processes below one that reaps its own orphans. */
#pragma once

#include <sys/types.h>

#include "init/user.h"

void descendants_signal(pid_t root, int number);
/* Also those that are started meanwhile. */
void descendants_kill(pid_t root);
/*
 * Whether one of our own reads a pipe, as the process of `exec > >(tee log)` does. It ends by itself once that is empty,
 * while one that a script has put in the background reads /dev/null, and may run for good.
 */
bool descendants_include_filter(const struct account *user);
