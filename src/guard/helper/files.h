/* The operations on a path, each as policy.h allows it. They return a negative errno on failure. */
#pragma once

#include "guard/helper/layers.h"
#include "guard/helper/policy.h"

enum origin {
    FROM_HOST,
    FROM_STORE,
    FROM_DRAFT,
    FROM_INDEX_VIEW,
    FROM_NOWHERE, /* it is hidden */
};

/* What the sandbox sees at a path. */
struct sight {
    struct verdict verdict; /* also after -ENOENT */
    enum origin origin;
    struct stat st;
    int file; /* borrowed; for a draft or a view */
};

int files_look(const char *path, struct sight *ret);
/* Returns a descriptor. With O_CREAT it makes the file. For a hidden one it gives -ENODATA. */
int files_open(const char *path, int flags, mode_t mode);
int files_read_link(const char *path, char *target, size_t size);
/* A folder, a pipe or a socket, or with `target` a link. */
int files_make(const char *path, mode_t mode, const char *target);
int files_link(const char *from, const char *to);
int files_remove(const char *path);
int files_rename(const char *from, const char *to, unsigned flags);
/* An O_PATH descriptor through which to change mode or times. -ENODATA means that the change is to do nothing. */
int files_open_attributes(const char *path, bool changes_mode);

/* If `file` is the draft of a filtered file, these pass it on to the host, and let the sandbox see the result. */
int files_publish(const char *path, int file);
void files_end_draft(const char *path, int file);
