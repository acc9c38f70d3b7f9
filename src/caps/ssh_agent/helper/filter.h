/*
 * Decides what of a client's messages reaches the backing agent. A grant is the config of ssh-agent@1 for one
 * phase, with {keys?: [fingerprint], confirm?, until?: Unix time}. The service's target is the backing agent, and its
 * files are those of known hosts.
 */
#pragma once

#include "base/buf.h"
#include "base/json.h"

/* One connection inside the sandbox. */
struct ssh_client {
    int line;                     /* to the supervisor */
    int agent;                    /* its own connection to the backing agent; negative without one */
    struct buf host_key, session; /* of its verified binding that is not for forwarding; empty without one */
};

void ssh_client_reset(struct ssh_client *client);

/* Fills the empty `answer`. Each sign request is recorded in the journal. */
void filter_answer(const json_t *grant, struct ssh_client *client, struct slice message, struct buf *answer);
