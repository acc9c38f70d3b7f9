/*
 * What the supervisor and the helper of a service (caps/service.h) say to each other. wire/service_helper.h is the
 * helper's side of it.
 *
 * The channel, HELPER_CHANNEL_FD, starts with one message (base/message.h):
 *
 *   {config?, clients, datagrams, targets, asks, variable?}, with a descriptor for the service's folder if it has one
 *
 * `targets` is their number, and `asks` says that there is something to ask for. The helper replies once it is
 * confined. From then on the supervisor sends one byte for each client, with two descriptors: the client's stream and
 * its line.
 *
 * The stream is the client's connection. For a UDP endpoint there is one client at a time, whose stream carries the
 * datagrams of all the sandbox's sockets (wire/datagrams.h).
 *
 * The line is a SOCK_SEQPACKET socket, on which the process that serves the client asks for what it cannot do itself.
 * That process has read hostile bytes, so the supervisor trusts no request. A request is a byte for its kind, a byte
 * for an index, and text. Its answer, which must be read before the next request, is an int32_t, 0 or a negative errno,
 * perhaps with a descriptor. The end of the line frees the client's place.
 */
#pragma once

#include "base/slice.h"

enum {
    SERVICE_TEXT_LIMIT = 8 << 10,
    SERVICE_REQUEST_LIMIT = 2 + SERVICE_TEXT_LIMIT,
    /* The answer to a request for what the service has not declared. No file or socket fails with it. */
    SERVICE_UNDECLARED = -EBADRQC,
};

enum service_request_kind {
    SERVICE_CONNECT = 1, /* to the target of that index. The socket does not block, and may still be connecting */
    SERVICE_OPEN,        /* the file of that index, for reading */
    SERVICE_RECORD,      /* the text, which is one line without its end, in the journal */
    SERVICE_CONFIRM,     /* the question, with the text below it. -EPERM is the user's no */
};

struct service_request {
    enum service_request_kind kind;
    size_t index;
    struct slice text; /* without a NUL */
};

/* False for anything but a well-formed request. The text points into `packet`. */
bool service_request_parse(struct slice packet, struct service_request *ret);
