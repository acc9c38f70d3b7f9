#pragma once

#include "sandbox/network_log.h"
#include "sandbox/record.h"

/*
 * Prints one line on what the sandbox was refused since `since`, a network_log_now(), and how to allow it.
 * Prints nothing when there was no refusal. `will_be_removed` says that the sandbox is about to go.
 */
void network_summary_print(const struct sandbox *sandbox, int64_t since, bool will_be_removed);
