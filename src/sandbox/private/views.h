/* Reaches a private workspace from the host, as its sandbox sees it before anything is hidden. */
#pragma once

#include "base/list.h"
#include "isolate/isolate.h"
#include "store/record.h"

struct private_view {
    char *folder;       /* on the host */
    bool is_repository; /* the git folder of a linked worktree, and no workspace */
    int fd;             /* the top of a writable mount, as O_PATH */
};

struct private_views {
    LIST_TYPE(struct private_view) list; /* the first workspace first */
    int lock;                            /* the sandbox's; any command that would enter, start or remove it waits */
};

/*
 * For a sandbox that runs, these are the mounts that it uses, so it sees what is written through them. A stopped one
 * stays stopped. `ret` is to be closed after a failure too.
 */
int private_views_open(const struct sandbox *sandbox, struct private_views *ret, struct error *err);
void private_views_close(struct private_views *views);
#define AUTO_PRIVATE_VIEWS CLEANUP(private_views_close)
#define PRIVATE_VIEWS_INIT                                                                                             \
    {                                                                                                                  \
        .lock = -1                                                                                                     \
    }

/* Lists the folders, and mounts nothing. */
void private_views_list(const struct settings *settings, struct private_views *ret);
/* The folder that keeps a view's changes, relative to the data folder. It is an owner, as in isolate/stack.h. */
char *private_view_owner(const struct sandbox *sandbox, const char *folder);
/* For the supervisor: mounts the views, and has the writable shares of `spec`, which are all workspaces, show them. */
int private_views_mount(const struct sandbox *sandbox, struct isolate_spec *spec, struct private_views *ret,
                        struct error *err);
