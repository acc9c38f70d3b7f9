/*
 * Reads what a client says to an SSH agent. No I/O and no allocation: every slice points into the message.
 * A message that is not exactly one of the known forms, with nothing after it, is SSH_OTHER.
 */
#pragma once

#include "base/slice.h"

enum ssh_message_type {
    SSH_AGENT_FAILURE = 5,
    SSH_AGENT_SUCCESS = 6,
    SSH_AGENTC_REQUEST_IDENTITIES = 11,
    SSH_AGENT_IDENTITIES_ANSWER = 12,
    SSH_AGENTC_SIGN_REQUEST = 13,
    SSH_AGENT_SIGN_RESPONSE = 14,
    SSH_AGENTC_EXTENSION = 27,
};

enum {
    SSH_SESSION_LIMIT = 128, /* bytes of a session identifier, which is a hash */
};

enum ssh_request_kind {
    SSH_OTHER,
    SSH_LIST,
    SSH_BIND,
    SSH_SIGN_NAMESPACED,
    SSH_SIGN_LOGIN,
    SSH_SIGN_OTHER,
};

struct ssh_request {
    enum ssh_request_kind kind;
    struct slice key;       /* what is to sign */
    struct slice space;     /* the namespace of a namespaced signature */
    struct slice user;      /* of a login */
    struct slice session;   /* of a login or a binding */
    struct slice host_key;  /* of a binding, or of a login that is `host_bound` */
    struct slice signature; /* of a binding */
    bool host_bound;
    bool forwarding;
};

/* `message` is without its length. */
struct ssh_request ssh_request_parse(struct slice message);

/* A string as RFC 4251 has it: a four-byte length, then that many bytes. */
bool ssh_take_string(struct slice *in, struct slice *ret);
