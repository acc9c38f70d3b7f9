/* Something that is mounted in a sandbox. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum share_kind {
    SHARE_FOLDER, /* a host folder. What the sandbox writes there belongs to the folder's owner */
    SHARE_VOLUME, /* a host folder in which files keep the owners that the sandbox gave them */
    SHARE_MEMORY, /* a fresh tmpfs of the sandbox's user or, when `read_only`, of its root */
};

/* Of the first three, each is stricter than the one before, and includes it. */
enum cover_kind {
    COVER_PINNED = 1, /* cannot be renamed or removed */
    COVER_READ_ONLY,
    COVER_HIDDEN,    /* looks empty */
    COVER_GUARDED,   /* served by the share's guard */
    COVER_UNGUARDED, /* the host's own folder again, below one that is */
};

/* A path within a share that exists already. Back ends enforce it on the host's side, with isolate/covers.h. */
struct cover {
    char *path; /* relative to the source. Only its last part may be a link, and only to be pinned */
    enum cover_kind kind;
    bool if_reachable; /* it is no error if the path is gone by now, or closed to the sandbox */
    bool is_by_name;   /* the guard enforces it, so it needs no mount */
};

/* A private copy (isolate/view.h) that the sandbox gets in place of the host's folder. The descriptors are borrowed. */
struct share_view {
    char *changes; /* the folder on the host that takes the writes; null if the share is not private */
    int top;       /* the view, for use from the host */
    int mount;     /* another mount of it, for the back end to attach */
};

/* The process that serves all of a share, or parts of it (guard/client.h). */
struct share_guard {
    bool is_needed;
    bool serves_all;
    bool serves_work_tree; /* and not only git's folders */
    pid_t pid;             /* 0 unless it runs */
    int channel;
};

struct share {
    enum share_kind kind;
    char *source; /* absolute, and without a symbolic link in it; null for SHARE_MEMORY */
    char *target;
    bool read_only;
    uint64_t size; /* these two are for SHARE_MEMORY; a size of 0 is the kernel's default */
    mode_t mode;
    struct cover *covers; /* a folder comes before those below it */
    size_t cover_count;
    uid_t uid; /* who gets a SHARE_FOLDER back if the sandbox's root takes the folder itself */
    gid_t gid;
    struct share_view view;
    struct share_guard guard;
};
