/*
 * What the host and a sandbox's init say to each other. Each request has a byte stream of its own, which the
 * back end provides. It starts with one message (base/message.h) and one reply. The host trusts nothing in
 * the reply.
 *
 *   setup   {hostname, addAgent, user, workspace?, workdir?}: names, the resolver, the user's account and home
 *   trust   see init/trust.h
 *   files   {user, files: [{path, kit?, ...}]}: written as that user, whose home is "~/". Where they may not write,
 *           root makes the file and gives it to them. Each is one of {content, mode?, keep?}, {content, begin, end,
 *           mode?} for a section, {gitUser: {name, email}, mode?}, {link} and {remove}
 *   sync    the root's changes reach the disk
 *   kill    kills every process but init, so that a stop needs no grace period
 *   engine  {timeoutMs, pid, user}: waits until the Docker engine answers, and gives its socket to that user. It fails
 *           with ESRCH if that process exits first
 *   get     {user, cwd?, path, follow}: after the reply, init sends that tree (wire/walk.h)
 *   put     {user, cwd?, path, name, umask?}: after the reply, the host sends a tree, and gets a second reply
 *   save    {user, ca}: after the reply, the host sends a FRAME_ARG for each file to leave out and a FRAME_LEAVE,
 *           and init sends the root filesystem
 *   signal  {pid, server, signal}: for the command whose exec had that reply. SIGKILL reaches all that it has started, and
 *           any other signal its process group
 *   exec    {argc, env, declared?, user, cwd?, stdin, stdinFault?, job?, timeoutMs?, logged, tty?: {rows, columns, modes?},
 *           oneOutput?, umask?, sparesServers?, workspaces, preferences?}: see init/trust_command.h and
 *           init/preferences.h for the last two
 *
 * An exec request is followed by `argc` FRAME_ARG frames, since arguments need not be UTF-8. Its reply is {pid,
 * server}, or {status, failure} when the program cannot start. Then frames flow both ways until FRAME_EXIT.
 * A `logged` command outlives its stream, and its output comes without frames. With `declared`, a list, USER and LOGNAME
 * are set only if they are in it. With `stdinFault`, EISDIR or EBADF, reading the input fails in that way.
 * With `oneOutput`, errors go into the pipe of the output.
 * With `sparesServers` and no terminal, a hang-up passes over the processes that have none of the command's pipes as a stream.
 *
 *   forward {port, udp, addresses}: connects to the first address that accepts. There is no reply. For TCP the
 *           stream is then the connection, half-closes included; for UDP it carries FRAME_DATAGRAM both ways
 *   connect {port, addresses}: the same for TCP, but one byte comes first: 0, or the errno of a failed fork. If no address
 *           accepts, the stream just ends
 *   login   {user, home?}: answered with the {shell, home} that an SSH session of that user gets
 *   sftp    {user, home, umask?}: after the reply, the stream is an SFTP session with that user's rights
 *   endpoint {listener, port, udp} or {listener, path}: for a service. Keeps that port on 127.0.0.1, or that Unix
 *           socket, open until the stream ends. The reply is one byte: 0, or an errno
 *   listen  {listener, path, datagram, links: [{path, target}], grafts?}: the same for a shared socket, with the usual
 *           reply. Init mounts it over the `grafts`, and again for each byte on the stream. It sends each datagram as
 *           a frame
 *   accept  {listener, udp}: waits for a client of the socket to which the host gave that number. The reply is one
 *           byte, and the stream is then the connection. For UDP it waits for a datagram, and the stream then carries
 *           all that come and go (wire/datagrams.h)
 */
#pragma once

#include "base/buf.h"

/* With the status and "]", it follows the output of a `logged` command. */
#define EXEC_LOG_TRAILER "[it exited with status "

enum {
    /* Where init finds the socket on which streams arrive, each as a descriptor with one byte. EOF means stop. */
    INIT_CONTROL_FD = 3,
    INIT_STOP_GRACE_MS = 3000,
    TIMEOUT_GRACE_MS = 10000, /* from SIGTERM to SIGKILL */
    TIMEOUT_STATUS = 124,

    FRAME_MAX_PAYLOAD = 128 << 10, /* the kernel's limit for one argument */
    FRAME_CHUNK = 64 << 10,
};

/* A frame is a type byte, a three-byte big-endian length, and the payload. */
enum frame_type {
    FRAME_ARG = 1,
    /* Empty for end of input. The host sends the next only after FRAME_STDIN_DONE, so that input which a
     * command does not read never holds up a signal. */
    FRAME_STDIN,
    FRAME_RESIZE, /* a number: rows << 16 | columns */
    FRAME_SIGNAL, /* a number */

    FRAME_STDIN_DONE,
    FRAME_STDOUT,
    FRAME_STDERR,
    FRAME_EXIT, /* a number: the status, or 128 plus the signal */

    FRAME_ENTRY,
    FRAME_CONTENT,
    FRAME_LEAVE,
    FRAME_DATAGRAM,

    /* See wire/watch.h. */
    FRAME_WATCH,
    FRAME_UNWATCH,
    FRAME_WATCH_RESULT,
    FRAME_WATCH_EVENTS,

    /* These are only for a command that is a `job`. */
    FRAME_CLOSE,     /* to init, a number: FRAME_STDOUT or FRAME_STDERR, whose reader has gone */
    FRAME_KEYS,      /* to init: a little input, which gets no FRAME_STDIN_DONE */
    FRAME_STOPPED,   /* the command was stopped by a signal */
    FRAME_TIMED_OUT, /* its time is up, so its status will be TIMEOUT_STATUS */
    FRAME_CUT,       /* processes that it left behind still hold its output, which is dropped from here on */

    /* See wire/job.h. */
    FRAME_NOTICE,
    FRAME_DETACH,
    FRAME_REPORTED,
};

void frame_add(struct buf *frames, enum frame_type type, struct slice payload);
/* With what one read() of `fd` gives as its payload, which saves a copy. Returns as that does, and adds no empty frame. */
ssize_t frame_add_read(struct buf *frames, enum frame_type type, int fd);
void frame_add_number(struct buf *frames, enum frame_type type, uint32_t number);
/* The sender's side of a command's input. */
struct input_flow {
    bool may_send_keys; /* an answer to each key would slow its echo */
    size_t key_bytes;   /* sent as FRAME_KEYS since the last FRAME_STDIN */
    bool awaits_done;
    struct buf unsent;
    bool owes_end;
};

/* Adds the next frame of input, if there is some and the peer is ready for it. */
void input_flow_send(struct input_flow *flow, struct buf *frames);

/* Neither waits. They return the bytes that were moved, which may be none, or -EPIPE once the peer is gone. */
ssize_t frames_send_some(int stream, struct buf *frames);
ssize_t frames_receive_some(int stream, struct buf *frames);

/* These block, and return a negative errno; -EPIPE means that the peer is gone. */
int frame_send(int stream, enum frame_type type, struct slice payload);
int frame_send_number(int stream, enum frame_type type, uint32_t number);
/* Returns the type, and replaces the contents of `payload`. */
int frame_receive(int stream, struct buf *payload);
/* Takes a frame off the front and returns its type, or 0 if it is not whole yet. `ret` gets the payload. */
int frame_take(struct slice *bytes, struct slice *ret);
/* Takes a FRAME_DATAGRAM off the front and returns 1, or 0 if it is not whole yet. Any other frame is an error. */
int frame_take_datagram(struct slice *bytes, struct slice *ret);
/* UINT32_MAX when the payload is not a number. */
uint32_t frame_number(struct slice payload);
