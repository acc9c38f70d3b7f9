/*
 * What is guarded is settled at the start. The host can undo that later: a mount falls off when its file or folder is
 * replaced, and a new setting can make git obey another file of the work tree. This notices both, in the process that
 * has started the sandbox.
 */
#pragma once

#include "workspace/git_guard.h"
#include "workspace/repository.h"

/* For each repository whose hooks, configs and programs are being protected. */
void lapse_note_repository(const struct repository *repository);
/* Once the plan is complete. `whole` lists the folders that a guard serves all of. */
void lapse_note_mounts(const struct git_guard *guard, const struct strv *whole);

/* How many files lapse_find() looks at. */
size_t lapse_count(void);
/* A path that the host's git obeys and that nothing protects any more, or null. */
char *lapse_find(void);
/*
 * Git replaces a config at each write, even for `push -u`, which must not end an agent's work. For such a path, this has
 * `seal` make it read-only again, and tells whether all is then as safe as before.
 */
bool lapse_mend(const char *path, bool (*seal)(const char *path, void *context), void *context);
