/* Where a target may write files. Link this, and the rest of the file system is read-only for the process. */
#pragma once

/* It is also KITBOX_HOME. */
#define SCRATCH_INSIDE "/dev/shm/inside"
/* It holds the file "file", and inputs try to reach both. */
#define SCRATCH_OUTSIDE "/dev/shm/outside"

/* Makes SCRATCH_INSIDE, and opens it. */
int scratch_begin(void);
/* Checks that nothing has changed outside it, and removes it. */
void scratch_end(int *folder);
#define AUTO_SCRATCH CLEANUP(scratch_end)
