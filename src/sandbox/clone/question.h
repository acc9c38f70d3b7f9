#pragma once

/* Prints lines of "WORD TEXT", and then "end". contents.c reads them. */
extern const char clone_question[];
