/* The closing lines of a run. Whoever sees its end says them: the command that started it, or else the job's holder. */
#pragma once

#include "store/record.h"

/* Both take {began, checkpoints, quiet}: the time in ms since 1970, and what checkpoints_begin_run() gave. */

/* What the network refused, and the logins that were made. */
void run_end_report_use(const struct sandbox *sandbox, const json_t *run);
/* Takes the last checkpoint, and says what has changed. */
void run_end_report_changes(const struct sandbox *sandbox, const json_t *run);
