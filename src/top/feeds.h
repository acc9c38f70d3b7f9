/* Keeps the board up to date. Each source has a task of its own, so one that is stuck leaves the others going. */
#pragma once

/* Starts the tasks that are due. */
void feeds_tick(void);
/* Makes the lists due at once, after something has changed them. */
void feeds_hurry(void);
/* What keeps a part of the screen from being current, or null. The caller frees it. */
char *feeds_problem(void);
