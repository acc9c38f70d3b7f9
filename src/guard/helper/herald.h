/*
 * A second process, which tells the kernel to forget names, and repeats the host's changes on the guard's own mount so
 * that programs in the sandbox get inotify events for them. The server answers those calls without doing anything.
 *
 * Both can wait for a lock that is held until the server has answered some request, so the server cannot do them.
 */
#pragma once

#include "base/error.h"
#include "guard/helper/nodes.h"

enum news {
    NEWS_STALE, /* the kernel is only to forget the name */
    NEWS_MADE,
    NEWS_WRITTEN,
    NEWS_ATTRIBUTES,
    NEWS_REMOVED,
};

/* `device` is a second descriptor for the FUSE connection. The herald closes all others, and runs `confine` first. */
int herald_start(int device, int mount, int (*confine)(struct error *err), struct error *err);
/* Never waits. `type` is the file's. */
void herald_send(enum news news, const struct node *folder, const char *name, mode_t type);

/* To be polled for writing while herald_is_behind(). It hangs up if the herald ends. -1 without a herald. */
int herald_fd(void);
bool herald_is_behind(void);
void herald_catch_up(void);

bool herald_is(pid_t pid);
/* Whether the herald is about to make this name, and must first be told that it does not exist. */
bool herald_makes(const struct node *folder, const char *name);
