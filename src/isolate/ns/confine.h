#pragma once

#include <linux/filter.h>

#include "base/idmap.h"

/*
 * In the finished root: moves into the nested user namespace, gives up the capabilities that a workload's
 * root does not need, and loads the system call filter. Returns the descriptor on which the filter asks the
 * guard. With `brokered`, the host's sockets are left to broker.h, and otherwise to socket_scope.h. With
 * `holds_renames`, the filter also asks about each rename (isolate/rename/for_ns.h).
 */
int confine_self(const struct idmap *map, bool brokered, bool holds_renames, struct error *err);

/*
 * Loads a filter, and returns its listener or -1. Programs do not expect a signal to end a bind() or a rename(), or to repeat
 * a sendto(). From Linux 5.19 on, a signal therefore waits for the answer to a call that the listener has received.
 */
int confine_load_patient_filter(const struct sock_fprog *filter);
