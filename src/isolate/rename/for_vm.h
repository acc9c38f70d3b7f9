/* In a VM, the file server on the host makes the guest's renames. A process beside it answers them (calls.h). */
#pragma once

#include "base/error.h"

/*
 * For the process that is to become the file server, in its root and with its ids, while it has all capabilities. Starts
 * that other process as its sibling, and loads a filter that holds its renames.
 */
int vm_renames_start(struct error *err);
