/* Takes a checkpoint of the workspaces about once a minute, while something runs in the sandbox and files change. */
#pragma once

#include "supervisor/supervisor.h"

int checkpoints_begin(struct supervisor *supervisor, struct error *err);
/* Ends one that is being taken. */
void checkpoints_end(void);
