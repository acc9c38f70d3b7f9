/* The checkpoints that nobody asks for: at a start, and around a run. supervisor/checkpoints.h has those in between. */
#pragma once

#include "sandbox/checkpoint/places.h"

/* Before anything of the sandbox's has run. A private one needs none, since its copy is the folder as it was. */
int checkpoints_at_start(const struct sandbox *sandbox, struct error *err);
/* Tells the user, once, what the newest checkpoints leave out. */
void checkpoints_name_omissions(const struct sandbox *sandbox);

/*
 * Before a run's workload. A sandbox that has started since `began_ms` has its checkpoint already. `ret` notes them for
 * the next function, and is to be freed after a failure too.
 */
int checkpoints_begin_run(const struct sandbox *sandbox, int64_t began_ms, json_t **ret, struct error *err);
/*
 * Takes the last one, and says what has changed. With `quiet`, it speaks only of files that the host would run. Returns the
 * line if it names any, and otherwise null.
 */
char *checkpoints_end_run(const struct sandbox *sandbox, const json_t *begun, bool quiet);
