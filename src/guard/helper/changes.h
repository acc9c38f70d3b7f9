/*
 * Watches the host's folders that the kernel has seen, so that it may keep what it knows of them until the host changes
 * it. In a folder without a watch, the kernel has to ask each time.
 */
#pragma once

#include "guard/helper/fuse_api.h"
#include "guard/helper/nodes.h"

/* Returns a descriptor to poll, or -1 if there can be no watches. */
int changes_begin(struct fuse_session *session, size_t most_watches);
void changes_read(void);

/* Has the kernel read the folder anew the next time. */
void changes_forget_listing(const struct node *folder);
/* Returns whether the watch is new. */
bool changes_watch(struct node *folder, const char *path);
void changes_unwatch(struct node *node);
/* Returns whether the kernel may remember that this name does not exist. */
bool changes_note_absent(struct node *folder, const char *name);
