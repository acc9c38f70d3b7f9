/* The user's terminal: taking it and giving it back, its signals, and lending it to a command. */
#pragma once

#include "base/error.h"

/* Refuses without a terminal that can place its cursor. `ret_remark` is set if the user should know something. */
int terminal_open(char **ret_remark, struct error *err);
/* Leaves the terminal as it was found. Signals have their usual effect afterwards. */
void terminal_close(void);

/* Has the terminal mark what is pasted, until it is next given back or lent. */
void terminal_mark_pastes(void);

/* Readable when terminal_take_signals() has work. */
int terminal_signal_fd(void);
/* Follows a resize, and suspends on Ctrl-Z. Returns the signal that asks the dashboard to end, or 0. */
int terminal_take_signals(void);

/*
 * Runs `kitbox WORDS...` on the terminal, below the line `title`. If its status is `pause_from` or more, what it has
 * printed stays until a key is pressed. The next refresh takes the terminal back.
 */
int terminal_run(const char *title, const char *const *words, int pause_from, struct error *err);
