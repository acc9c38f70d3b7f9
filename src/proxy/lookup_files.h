/*
 * The host's /etc/resolv.conf and /etc/hosts, for a proxy that may read little besides /etc.
 *
 * Either is often a link to a file elsewhere, which its owner replaces, or moves, whenever the network changes. A
 * Landlock rule is tied to an inode, so none can follow that without opening up all of /run or /mnt. Such a file is
 * read from a copy instead, which the supervisor makes on request (wire/proxy.h). Landlock does not restrict
 * stat(), so the proxy can tell when its copy is out of date.
 */
#pragma once

#include <sys/stat.h>

#include "base/error.h"
#include "base/message.h"
#include "proxy/task.h"
#include "wire/proxy.h"

/* Starts out as zeros. */
struct files_wait {
    struct task *task;    /* null once the wait is over */
    uint64_t request;     /* the number of the request whose answer ends it */
    struct stat settings; /* of resolv.conf, at lookup_files_ready() */
    LIST_ENTRY(files_wait) entry;
};

/* True if the files can be read as they are now. Otherwise it starts a wait, at whose end `task` is woken. */
bool lookup_files_ready(struct files_wait *wait, struct task *task);
/* Whether resolv.conf has changed since that call. */
bool lookup_files_changed(const struct files_wait *wait);
/* Accepts a wait that is over, or was never started. */
void lookup_files_end_wait(struct files_wait *wait);
/* Where to read the file. The text is valid until the next copies come. */
const char *lookup_files_path(enum lookup_file file);

/* Takes the supervisor's answer. */
int lookup_files_take(const json_t *copied, struct message_fds *fds, struct error *err);
