/*
 * Stands between an editor and an ACP adapter. The editor runs on the host, so it must never be asked to read or
 * write a file or to run a command. Everything else passes, and the two negotiate their features themselves.
 */
#pragma once

#include "base/error.h"
#include "sandbox/streams.h"

/*
 * Relays between the editor, on `streams`, and the adapter, until its output ends. Takes over `to_adapter`.
 * `lock` is from session_lock_open().
 */
int acp_relay(const struct streams *streams, int to_adapter, int from_adapter_fd, int lock, struct error *err);
