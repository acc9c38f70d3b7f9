/*
 * Talking to a sandbox's supervisor (wire/control.h), through the socket in the sandbox's folder.
 *
 * A supervisor holds a POSIX lock on a file beside the socket. That tells whether it runs, and its pid,
 * without asking it.
 */
#pragma once

#include "base/message.h"
#include "store/record.h"
#include "wire/control.h"

/* Never waits for the sandbox. */
bool control_is_running(const struct sandbox *sandbox);
/* The same, by its supervisor's pid: -1 when there is none, and 0 when it is in a pid namespace that we cannot see. */
pid_t control_supervisor_pid(const struct sandbox *sandbox);
/* For a command that leaves work running: warns if the sandbox will end with the systemd service that started it. */
void control_warn_if_tied(const struct sandbox *sandbox);

/* Has a running sandbox apply its stored rules and secrets, and waits until it has. A stopped one is no error. */
int control_reload(const struct sandbox *sandbox, struct error *err);
/* The same, but fails if the supervisor is too old to know rules for single requests, which it would pass over. */
int control_reload_requests(const struct sandbox *sandbox, struct error *err);
/* Whether it runs under a supervisor that keeps no jobs and no queue of blocked requests. A stuck one is taken not to. */
bool control_predates_jobs(const struct sandbox *sandbox);

/* Returns a connection, or -ESRCH when no supervisor listens. */
int control_connect(const struct sandbox *sandbox, struct error *err);
/* Sends `request` and takes ownership of it. `fds` may be null; it is sent, and then holds what came back. */
int control_call(int control, json_t *request, struct message_fds *fds, struct error *err);
/* The same with the reply, which is to be freed after a failure too; and the first half alone. */
int control_ask(int control, json_t *request, struct message_fds *fds, json_t **ret_reply, struct error *err);
int control_send(int control, json_t *request, struct message_fds *fds, struct error *err);
#define CONTROL_PEER "the sandbox's supervisor"
#define CONTROL_OP(op) json_pack("{s:s}", "op", op)
/* Sends "apply", with this command's SSH_AUTH_SOCK for the services that start anew. */
int control_apply(int control, struct error *err);
/* Waits until the sandbox's new services are up, and gives their warnings to the user. */
int control_await_services(int control, struct error *err);
/* Returns a new stream to the sandbox's init. */
int control_open_stream(int control, struct error *err);
/*
 * The same once init has answered `request` (wire/init.h), of which it takes ownership. `patience_s`, unless 0,
 * bounds the wait for that answer alone.
 */
int control_ask_init(int control, json_t *request, int patience_s, struct error *err);
/* Its two halves, for a caller that has work to do meanwhile. */
int control_send_to_init(int control, json_t *request, struct error *err);
int control_await_init(int stream, int patience_s, struct error *err);

/* Ends the supervisor, by force if it does not go, and waits until it is gone. */
int control_stop(const struct sandbox *sandbox, struct error *err);

/* For the supervisor: returns the listening socket. `ret_lock` must stay open as long as the sandbox runs. */
int control_listen(int dir, int *ret_lock, struct error *err);
