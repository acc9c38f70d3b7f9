/* What the sandbox is writing to a filtered file or its lock. It never has a descriptor that writes to the host's. */
#pragma once

#include "base/strv.h"

struct draft {
    struct draft *next;
    char *path;
    int file;
    int host_lock; /* for a lock: the empty file that we have made on the host. Otherwise -1 */
    ino_t inode;
};

/* Null if there is none, or if its lock on the host has been taken away. */
struct draft *draft_find(const char *path);
/* Makes an empty one. For a lock, it gives -EEXIST if the host has that. */
int draft_begin(const char *path, bool is_lock, mode_t mode, struct draft **ret);
/* Also gives up the host's lock, if that is still there. */
void draft_end(struct draft *draft);
void drafts_end_all(void);
/* Appends the names of those in a folder. */
void drafts_list(const char *folder, struct strv *names);
