/*
 * Brings a tree up to date with a folder, in which a sandbox may be making any change meanwhile. No link is followed.
 * Sockets, pipes and devices are passed over.
 */
#pragma once

#include <sys/stat.h>

#include "tree/node.h"

enum {
    SCAN_MAX_ENTRIES = 2000000,
    /* An ignored folder past either of these is left out. */
    IGNORED_MAX_ENTRIES = 1000,
    IGNORED_MAX_BYTES = 64 << 20,
};

struct scan {
    int folder;
    bool is_overlay;              /* a folder's times do not tell whether its names have changed */
    bool keeps_owners;            /* only root could give them back */
    const struct strv *own_state; /* paths that are never read */
    /* What is covered whatever the limits say: the names that this tree covers, and those on these paths. */
    const struct node *cover;
    const struct strv *cover_paths;
};

/* Reads names and attributes. A node whose contents may have changed loses its hash, and so do the folders above it. */
int scan_folder(const struct scan *scan, struct node *top, bool *ret_changed);

/* Whether `path`, whose node in `scan->cover` is `cover`, must be covered. */
bool scan_must_cover(const struct scan *scan, const struct node *cover, const char *path);
/* The node of `scan->cover` for a child. A leaf there stands for everything below a folder that has taken its name. */
const struct node *scan_cover_below(const struct node *cover, const char *name);

/* open_beneath() for a tree's path, in which "" is the top. */
int open_below(int folder, const char *path, int flags);
/* Appends a regular file that is opened so, and gives -ESTALE for anything else. */
int read_file_below(int folder, const char *path, size_t limit, struct buf *out);
/* Whether the node was scanned from this very file, as it is now. */
bool node_matches_stat(const struct node *node, const struct stat *st);
void node_note_stat(struct node *node, const struct stat *st);
