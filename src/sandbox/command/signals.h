/* Signals that are meant for a command, while we stand in for it. */
#pragma once

#include <signal.h>

#include "base/error.h"

struct caught_signals {
    int fd; /* readable when one has come */
    sigset_t set, usual_mask;
};

/* The list ends with 0. One that we were told to ignore, as by nohup, is not the command's either. */
int signals_catch(struct caught_signals *signals, const int *numbers, struct error *err);
/* Returns 0 if none has come. */
int signals_take(const struct caught_signals *signals);
/* Those that came too late for the command are dropped, so that they do not cut our own clean-up short. */
void signals_release(struct caught_signals *signals);

/* Stops us, or our whole process group, and returns when we go on. Without a shell to say `fg`, that is at once. */
void signals_suspend(const struct caught_signals *signals, bool whole_group);
/* Has kitbox_pass_on_signal() send this one. */
void signals_owe(int number, bool whole_group);
