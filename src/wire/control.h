/*
 * What commands and a sandbox's supervisor say to each other, as base/message.h frames. Each request has an "op" and the
 * sender's "version", and gets one reply.
 *
 * The first comes on HELPER_CHANNEL_FD, from whoever starts the supervisor:
 *
 *   start    {id}: takes the sandbox's folder, locked. The supervisor boots the sandbox with no further help. Before the
 *            reply it sends any number of {notice} and {progress} (base/ui.h). If the connection closes before the
 *            reply, the sandbox stops. Afterwards it is a connection like any other, and has said "stay"
 *
 * The others come on any connection:
 *
 *   stay     this connection keeps the sandbox from stopping itself, as the starter's does. Answered with {edition}
 *   open     answered with a new stream to init, and {hasJobs}
 *   job      {kind, command, terminal, pid, server, timeoutMs, hold?}: a command has started. Answered with its {id}. With
 *            `hold` (wire/job.h) it takes the command's stream, and keeps the sandbox running until that ends. Otherwise
 *            the job lasts until this connection says "settle", or closes
 *   jobs     answered with those that run: {jobs: [{id, kind, command, started, terminal, held, pid, server}]}
 *   attach   {id, size}: takes a socket, whose other end is then a viewer of that held job
 *   wait     {id}: answered with {exitCode, timedOut} once the job has ended, and with ENOENT if it had already
 *   record   takes the stream of a background hook, and the file to which its output goes
 *   installed  ends the install phase: its rules, secrets and services give way to the runtime's
 *   pin      the sandbox no longer stops itself
 *   unpin    takes that back, unless the plan is long-running
 *   idle     fails unless the sandbox is only waiting to stop itself
 *   settle   {status, timedOut}: a command has ended. Hands files that other users made in a workspace to the host user
 *   reload   applies the stored rules and secrets
 *   reload-requests  the same. Only a supervisor that knows --allow-request has it
 *   apply    {sshAuthSock}: the same, with the stored plan in place of the one that it has (sandbox/started.h). A
 *            service that it changes or removes is dead before the reply. A new one gets the sender's SSH_AUTH_SOCK
 *   publish  {ports}: makes these the published ports (caps/ports.h)
 *   services waits until the services that have just been started are up. Answered with their {warnings}
 *   socket   {index}: has init listen for that shared socket. Answered with the stream on which init replies
 *   relay    init listens for all of them, so their clients can be served
 *   view     {folder}: answered with the mount of that private workspace
 *   news     {suffices}: takes a packet socket, on which each notification of blocked requests is then sent as text.
 *            With `suffices`, the desktop is not told while that socket is open
 *   ready    from the boot process: the start is complete
 */
#pragma once

enum {
    /*
     * An upgrade leaves supervisors running. A new op needs no new version, because an older supervisor refuses one that
     * it does not know. A new meaning for an old op does: a supervisor refuses every request of a later version than its
     * own, and a start of any other. The supervisors of the first release have version 0, and ignore it.
     */
    CONTROL_VERSION = 1,
    /* Raised when sandboxes gain a protection that takes a new start, so that a command can warn of an older one. */
    SANDBOX_EDITION = 1,
};
