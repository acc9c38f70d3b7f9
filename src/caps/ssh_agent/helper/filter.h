/*
 * Decides what of a client's messages reaches the backing agent. A grant is the config of ssh-agent@1 for one
 * phase, with {socket, sandbox, knownHosts: [path], keys?: [fingerprint], confirm?, until?: Unix time}.
 */
#pragma once

#include "base/buf.h"
#include "base/json.h"

/* One connection inside the sandbox. */
struct ssh_client {
    int agent;                    /* its own connection to the backing agent; negative without one */
    struct buf host_key, session; /* of its verified binding that is not for forwarding; empty without one */
};

void ssh_client_reset(struct ssh_client *client);

/* Fills the empty `answer`. Sign requests are recorded in the folder `dir`. */
void filter_answer(const json_t *grant, int dir, struct ssh_client *client, struct slice message, struct buf *answer);
