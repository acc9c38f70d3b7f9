/* Between terminal_state.c, which finds the sequences, and terminal_changes.c, which knows what they leave behind. */
#pragma once

#include "base/terminal_state.h"

/* These take the sequence from `state`. `byte` is its last one. */
void terminal_note_escape(struct terminal_state *state, uint8_t byte);
void terminal_note_control_sequence(struct terminal_state *state, uint8_t byte);
/* For each byte of an operating system command after its number, since terminals act on one that was cut short. */
void terminal_note_command_byte(struct terminal_state *state, uint8_t byte);
void terminal_note_command_end(struct terminal_state *state);
void terminal_note_shift(struct terminal_state *state, bool is_out);
