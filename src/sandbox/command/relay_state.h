/* Shared by the parts of the relay. */
#pragma once

#include "sandbox/blocked/notifier.h"
#include "sandbox/command/keyboard.h"
#include "sandbox/command/relay.h"
#include "sandbox/command/signals.h"

enum {
    STILL_RUNNING = 256,
};

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): there is one, and its members are grouped by job */
struct relay {
    const struct relay_mode *mode;
    const struct streams *streams;
    struct command_output *output;
    struct command_end *end;
    int stream;
    struct buf incoming, outgoing; /* frames */
    int status;                    /* STILL_RUNNING until the command has exited, or we leave it */
    int64_t deadline_ms;
    struct notifier *notifier;

    struct keyboard keyboard;
    bool is_in_background;
    struct input_flow input;
    bool input_ended;
    int64_t release_keys_ms;  /* when detach keys that were not followed up go to the command */
    int64_t typed_suspend_ms; /* when Ctrl-Z was last typed */
    bool typed_interrupt;     /* the last key was Ctrl-C */

    struct caught_signals signals;
    sigset_t forwarded;
    size_t allowance; /* output that may wait for a stalled reader, so that the command's end can be seen behind it */
    bool has_hung_up;
    int64_t give_up_ms; /* on a command that ignores that */
    bool told_gone[2];  /* by enum command_stream */
};

/* In relay_input.c. */
void relay_input_begin(struct relay *relay);
/* The descriptor to wait for, or -1. */
int relay_input_source(const struct relay *relay);
int relay_input_read(struct relay *relay, struct error *err);
void relay_input_send(struct relay *relay);

/* In relay_signals.c. */
int relay_signals_begin(struct relay *relay, struct error *err);
void relay_take_signal(struct relay *relay, int number);
void relay_follow_stop(struct relay *relay);
void relay_hang_up(struct relay *relay);
void relay_leave(struct relay *relay, int status);
void relay_look_past_stall(struct relay *relay);
/* Whether the command has ended of a signal that we passed on, or of its timeout. */
bool relay_was_cut_short(const struct relay *relay);
void relay_signals_end(struct relay *relay);
