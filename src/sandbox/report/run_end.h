/* The closing lines of a run. The command that started it says them, or the job's holder, or a command that stops it. */
#pragma once

#include "store/record.h"

/* Both take {began, checkpoints, quiet}: the time in ms since 1970, and what checkpoints_begin_run() gave. */

/* What the network refused, and the logins that were made. */
void run_end_report_use(const struct sandbox *sandbox, const json_t *run);
/* Takes the last checkpoint, and says what has changed. Files that the host would run become a warning if nobody hears. */
void run_end_report_changes(const struct sandbox *sandbox, const json_t *run);

/* That value of the oldest held run that is at work, or null. Its holder has no time for them if the sandbox stops. */
json_t *run_end_find_pending(const struct sandbox *sandbox);
