/*
 * A command can leave the user's terminal unreadable, with concealed text or a control string that never ends, or
 * unusable, with keys and the mouse sending what a shell does not expect. This follows the output, without changing
 * it, and undoes such a state when the command ends, is stopped or is left behind.
 */
#pragma once

#include "base/buf.h"

enum {
    TERMINAL_MAX_NUMBERS = 32
};

enum terminal_place {
    IN_TEXT,
    IN_ESCAPE,
    IN_CONTROL_SEQUENCE,
    IN_COMMAND_NUMBER,
    IN_COMMAND,
    IN_STRING,     /* a control string that is no operating system command */
    IN_STRING_END, /* after an ESC in either */
};

/* The sequence that is being read. Of an operating system command, the numbers are the digits in each field. */
struct terminal_sequence {
    unsigned numbers[TERMINAL_MAX_NUMBERS];
    unsigned last; /* the index of the number that is being read */
    uint8_t leader, intermediate;
};

/* Starts as all zeros. */
struct terminal_state {
    enum terminal_place place;
    struct terminal_sequence sequence;
    bool after_c2;  /* the last byte may be the first half of a C1 control in UTF-8 */
    bool is_unsure; /* there was something that terminals read in different ways */

    uint64_t modes_set;
    unsigned changes;       /* a bit for each other thing that is not as it was */
    unsigned saved_changes; /* those that restoring the cursor may bring back */
    unsigned colors_set;
    unsigned titles_pushed;
    unsigned other_keys; /* the level of xterm's modifyOtherKeys */
    struct {
        unsigned pushed;
        unsigned flags; /* the last that were pushed or set */
        bool is_set;    /* below all that was pushed */
    } keyboards[2];     /* kitty's flags, on the primary screen and on the alternate one */
};

void terminal_follow(struct terminal_state *state, struct slice output);
/* Appends what undoes the state. That is nothing after plain text, or after a program that has cleaned up. */
void terminal_undo(const struct terminal_state *state, struct buf *out);
/* After that, for a program that goes on: appends what brings back its screen's modes, and those of keys and mouse. */
void terminal_redo(const struct terminal_state *state, struct buf *out);

/* If `fd` is a terminal, resets as much as can be reset blindly, with no harm to a terminal that is in order. */
void terminal_make_legible(int fd);
