/*
 * Talking to a sandbox's supervisor, through the socket in the sandbox's folder. Requests are base/message.h:
 *
 *   stay     this connection keeps the sandbox from stopping itself, as the starter's does. Answered with {edition}
 *   open     answered with a new stream to init
 *   hold     takes the stream of a detached command, which keeps the sandbox running until it ends
 *   record   takes the stream of a background hook, and the file to which its output goes
 *   installed  ends the install phase: its rules and secrets give way to the runtime's
 *   pin      the sandbox no longer stops itself
 *   unpin    takes that back, unless the plan is long-running
 *   idle     fails unless the sandbox is only waiting to stop itself
 *   settle   hands files that other users made in a workspace to the host user
 *   reload   applies the stored rules and secrets
 *   revise   the same, with the stored plan in place of the one that it has (sandbox/started.h)
 *   publish  {ports}: makes these the published ports (caps/ports.h)
 *   ssh-agent  {grant}: takes an "agent" stream, and has it served until the phase ends (caps/ssh_agent/helper/filter.h)
 *   close-ssh-agent  ends that sooner
 *   socket   {index}: has init listen for that shared socket. Answered with the stream on which init replies
 *   relay    init listens for all of them, so their clients can be served
 *   ready    the start is complete. If the starter's connection closes first, the sandbox stops
 *
 * A supervisor holds a POSIX lock on a file beside the socket. That tells whether it runs, and its pid,
 * without asking it.
 */
#pragma once

#include "base/message.h"
#include "store/record.h"

/* Never waits for the sandbox. */
bool control_is_running(const struct sandbox *sandbox);
/* For a command that leaves work running: warns if the sandbox will end with the systemd service that started it. */
void control_warn_if_tied(const struct sandbox *sandbox);

/* Has a running sandbox apply its stored rules and secrets, and waits until it has. A stopped one is no error. */
int control_reload(const struct sandbox *sandbox, struct error *err);

/* Returns a connection, or -ESRCH when no supervisor listens. */
int control_connect(const struct sandbox *sandbox, struct error *err);
/* Sends `request` and takes ownership of it. `fds` may be null; it is sent, and then holds what came back. */
int control_call(int control, json_t *request, struct message_fds *fds, struct error *err);
#define CONTROL_OP(op) json_pack("{s:s}", "op", op)
/* Returns a new stream to the sandbox's init. */
int control_open_stream(int control, struct error *err);
/*
 * The same once init has answered `request` (wire/init.h), of which it takes ownership. `patience_s`, unless 0,
 * bounds the wait for that answer alone.
 */
int control_ask_init(int control, json_t *request, int patience_s, struct error *err);

/* Ends the supervisor, by force if it does not go, and waits until it is gone. */
int control_stop(const struct sandbox *sandbox, struct error *err);

/* For the supervisor: returns the listening socket. `ret_lock` must stay open as long as the sandbox runs. */
int control_listen(int dir, int *ret_lock, struct error *err);
