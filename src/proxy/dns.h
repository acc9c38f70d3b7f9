/* DNS messages (RFC 1035), answered from the table of names alone. No query is ever passed on. No I/O. */
#pragma once

#include "base/buf.h"
#include "proxy/names.h"

/*
 * Appends the reply to `query`. Returns -EBADMSG, and appends nothing, when none is due; -ENOSPC when the
 * reply is a failure because the table is full, and then `ret_name` is the name.
 */
int dns_answer(struct names *names, bool with_ipv6, struct slice query, struct buf *reply, struct host *ret_name);
