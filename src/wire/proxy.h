/*
 * What the supervisor and kitbox-proxy say to each other.
 *
 * Requests go to HELPER_CHANNEL_FD as base/message.h frames. Each gets one reply, in order, so several may be
 * sent before the first reply is read. The proxy ends when that channel closes, after sending its last
 * events.
 *
 *   {"op": "start", "sandbox": NAME, "hostname", "ca_key"?: PEM, "ca_certificate"?: PEM, "names"?: [NAME, ...]}
 *       First, and once. It carries one descriptor: the proxy's end of the event socket. Without a CA, the
 *       proxy makes one. "names" holds those of the "name" events of an earlier proxy of this running
 *       sandbox, in order, so that addresses that clients have cached keep their meaning.
 *       The reply is {"ca_key": PEM, "ca_certificate": PEM}.
 *   {"op": "configure", "rules": what policy_compile() takes, "credentials": as in credential/set.h}
 *       Any number of times. The reply, {}, means that it holds for open connections too. After a failure,
 *       as before the first one, everything is refused.
 *   {"op": "listen", "listeners": [enum net_listener, ...]}
 *       Once. It carries the descriptors of base/netplan.h that exist, in the order that "listeners" gives.
 *       The reply is {}.
 *   {"op": "lookup-files", "files": [enum lookup_file, ...]}
 *       After each event of that name. It carries a copy in memory of each of those files that could be read.
 *       The reply is {}.
 *   {"op": "inside", "id"}
 *       After each event of that name. It carries a stream to that port, unless none could be opened. The reply is {}.
 *
 * Events go the other way on a stream socket of their own, one JSON object a line. They get no reply.
 *
 *   {"event": "log", "time": ms since 1970, "decision": "allow"|"deny", "host", "port", "count",
 *    "method"?, "path"?, "rule"?, "kit"?, "reason"?}
 *       "host" is a canonical name or address. "port" is 0 for a DNS query. "path" has no query. "count"
 *       says how many equal entries in a row this one stands for. "reason" is a sentence for a person: why
 *       it was refused, or with "allow", why it failed or was not read. A denial is sent at once, and
 *       others within PROXY_LOG_DELAY_MS. A denial that a rule of the user's might lift also has "wants", with one of
 *       the values below, and "judgedHost" or "judgedMethod" if what was refused is another than the entry's: the
 *       address behind a name, the name given to an address, or a method override.
 *   {"event": "dropped", "count"}
 *       So many log entries were lost because the supervisor did not read them in time.
 *   {"event": "name", "name"}
 *       The resolver gave the next synthetic address to this name. At most PROXY_MAX_NAMES in all.
 *   {"event": "lookup-files"}
 *       A lookup waits for new copies of the host's resolver files, which the proxy may not open.
 *   {"event": "inside", "id", "port", "v4"?, "v6"?}
 *       A request waits for a connection to this port in the sandbox itself, at the first address that accepts.
 *   {"event": "credential", "update": as in credential/set.h}
 *       A captured or refreshed token, for src/caps/credential/credential.c.
 */
#pragma once

#define PROXY_PROGRAM "kitbox-proxy"
/*
 * The reason of an entry for a connection that was neither a tunnel nor carried a request. In format 1 of the network
 * log nothing else marks such an entry, so these words are a stored value, and must not be reworded.
 */
#define PROXY_REASON_UNUSED "the client connected and sent no request"

#define PROXY_WANTS_RULE "rule"       /* no rule allows it */
#define PROXY_WANTS_HOST "host"       /* it cannot be read, and only single requests are allowed */
#define PROXY_WANTS_ADDRESS "address" /* the address is not public */
#define PROXY_WANTS_NAME "name"       /* the name is not public */
#define PROXY_WANTS_BYPASS "bypass"   /* it is not HTTP, on a port of the web */

enum lookup_file {
    LOOKUP_RESOLV_CONF,
    LOOKUP_HOSTS,
    LOOKUP_FILE_COUNT,
};
#define LOOKUP_FILE_PATHS                                                                                              \
    {                                                                                                                  \
        [LOOKUP_RESOLV_CONF] = "/etc/resolv.conf", [LOOKUP_HOSTS] = "/etc/hosts"                                       \
    }

enum {
    PROXY_MAX_EVENT_BYTES = 256 << 10, /* one line, with its newline */
    PROXY_MAX_NAMES = 65000,
    PROXY_LOG_DELAY_MS = 50,
};
