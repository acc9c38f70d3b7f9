/* The closing line about what the network refused. */
#pragma once

#include "store/record.h"

/*
 * Gives one notice on what was refused or failed since `since`, and on how to let it through; nothing if all went
 * well. For a sandbox that `will_be_removed`, the remedy is what to add to the command that made it.
 */
void network_summary_report(const struct sandbox *sandbox, int64_t since, bool will_be_removed);
