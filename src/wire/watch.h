/*
 * Lets inotify in a VM hear of changes that the host makes in a shared folder, which virtiofs does not report.
 *
 * In the guest, a seccomp filter hands each inotify_add_watch() to a server. For a path outside the shared folders it
 * lets the call go on. Otherwise it asks the host to watch the real file or folder, makes a shadow of it on a private
 * tmpfs, and adds the shadow to the caller's own inotify descriptor. The host sends its events, and the server does to
 * the shadow what was done to the original, so the guest's kernel makes the events that the caller reads. An edit in the
 * guest reaches the host's file too, and is heard by the same route, once.
 *
 * The two sides exchange frames (wire/init.h) on MUX_WATCH_STREAM. Numbers are four bytes, big-endian.
 *
 *   FRAME_WATCH         from the guest: a mask, and a path in the export of the folders
 *   FRAME_UNWATCH       from the guest: the ids of watches
 *   FRAME_WATCH_RESULT  the answer to each of those: a watch's id, 0, or a negative errno
 *   FRAME_WATCH_EVENTS  from the host: the time, in seconds, up to which it has lost no event, and then events as its
 *                       kernel gave them. The halves of a rename are in one frame
 */
#pragma once

#define WATCHER_NAME "kitbox-watcher"

enum {
    WATCHER_STREAM_FD = 3,
    WATCHER_SERVER_FD, /* a pidfd of the folders' file server */
};
