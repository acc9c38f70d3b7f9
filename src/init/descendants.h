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
/* Sends SIGHUP to `leader`, and to those of its process group that have one of the pipes as a standard stream. */
void descendants_hang_up_on_pipes(pid_t leader, const ino_t pipes[3], const struct account *user);
