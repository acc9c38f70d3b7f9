/* What a killed command leaves is removed by the next one that looks at sandboxes. */
#pragma once

/* Once in a process. It does not look into the folders of sandboxes that exist, so that many slow no command. */
void sweep_once(void);
void sweep_sandbox(const char *id);
/* All of the above, for every sandbox. */
void sweep_now(void);

/* Has a sweep remove a temporary file (base/fs.h) outside the state, once the returned descriptor is closed. */
int sweep_note_temporary(const char *path);
