#pragma once

/* For the start of a program that may hold a secret: JSON is wiped when freed, and no core dump holds memory. */
void secrecy_begin(void);

/* free() that first overwrites the whole block. */
void free_wiped(void *block);
