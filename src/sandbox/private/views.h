/* Reaches a private workspace from the host, as its sandbox sees it before anything is hidden. */
#pragma once

#include "base/list.h"
#include "store/record.h"

struct private_view {
    char *folder;       /* on the host */
    bool is_repository; /* the git folder of a linked worktree, and no workspace */
    int fd;             /* the top of a writable mount */
};

struct private_views {
    LIST_TYPE(struct private_view) list; /* the first workspace first */
    int lock;                            /* keeps a stopped sandbox from starting, or a running one from stopping */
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
