/* What a killed command leaves is removed by the next one that looks at sandboxes. */
#pragma once

/* Does its work once in a process. */
void sweep_once(void);
void sweep_now(void);

/* Has a sweep remove a temporary file (base/fs.h) outside the state, once the returned descriptor is closed. */
int sweep_note_temporary(const char *path);
