/* What a back end does: it runs init on a root filesystem, cut off from the host, with its traffic captured. */
#pragma once

#include <uv.h>

#include "base/idmap.h"
#include "base/netplan.h"
#include "base/strv.h"
#include "isolate/kind.h"
#include "linux/share.h"

enum {
    ISOLATE_MAX_LAYERS = 480, /* overlayfs stacks 500 */
    ISOLATE_MAX_FROZEN = 16,  /* layers that forks put on those; a lookup of a missing file asks each */
    ISOLATE_MAX_SHARES = 256,
    ISOLATE_MAX_USB = 15,
    ISOLATE_VM_STOP_LIMIT_S = 30, /* for a guest to end its processes and write out its disks */
    ISOLATE_MAX_COVERS = 2000,    /* in one share; each is a mount */
};

struct isolate_limit {
    uint64_t value; /* 0 for none */
    bool firm;      /* the sandbox does not start without it */
};

struct isolate_limits {
    struct isolate_limit millicpus, memory_bytes, processes;
};

struct isolate_spec {
    const char *id, *name; /* the sandbox's, for warnings */
    char *hostname;
    struct idmap map;
    struct isolate_limits limits;
    char *home;           /* folders made on the way to a share are the user's from here down */
    struct strv layers;   /* lowest first, relative to the data folder */
    struct strv frozen;   /* the same for what the root had when it was forked; for `ns` */
    bool host_programs;   /* the host's /usr lies below the layers */
    char *root_dir;       /* where the back end keeps the root's changes, relative to the data folder */
    bool disposable;      /* those changes need not outlast this run */
    struct share *shares; /* a folder comes before those below it */
    size_t share_count;

    /* Only for `vm`. */
    bool emulated;           /* without KVM */
    bool privileged;         /* root in the guest has its whole kernel */
    char *engine_disk;       /* what backs /var/lib/docker, relative to the data folder; may be null */
    struct strv usb_devices; /* nodes under /dev/bus/usb */
};

/* Takes ownership of the share's strings. */
void isolate_spec_add(struct isolate_spec *spec, struct share share);
/* Whether a share is a private copy. */
bool isolate_spec_has_view(const struct isolate_spec *spec);

/* A running sandbox. Each back end keeps its own state behind this. */
struct isolate {
    const struct isolate_backend *backend;
    struct net_listeners listeners; /* the caller may take them */
    int ended;                      /* readable once the sandbox has ended */
    struct strv shortfalls;         /* a line for each limit that is not applied */
    pid_t first;                    /* the process that all its others end with */
    int proc;                       /* a /proc that lists them all */
    uint64_t guest_bytes;           /* a VM's memory; 0 for other sandboxes */
    /* The caller may set it, to hear of each process whose files in a share would not be the host user's. */
    void (*on_other_user)(void);
};

struct isolate_backend {
    /* `spec` outlives the sandbox. The caller is single-threaded, and the sandbox ends with it. */
    int (*start)(uv_loop_t *loop, const struct isolate_spec *spec, struct isolate **ret, struct error *err);
    /* Returns a new stream to init (wire/init.h), without waiting for it. */
    int (*connect)(struct isolate *isolate, struct error *err);
    /* Does graft_socket() of linux/graft.h in the sandbox. Null where init can do that itself. */
    int (*graft)(struct isolate *isolate, const char *from, const char *to, struct error *err);
    /* Does graft_read_only() of linux/graft.h in the sandbox. Null where that cannot be done. */
    int (*seal)(struct isolate *isolate, const char *path, struct error *err);
    /* Says why the sandbox has ended by itself. Null where that cannot be known. */
    int (*fault)(struct isolate *isolate, struct error *err);
    /*
     * Ends every process, after a grace period, and waits. The memory goes with the loop's next turn. An error means
     * that it has stopped, but may have lost writes.
     */
    int (*stop)(struct isolate *isolate, struct error *err);
};

const struct isolate_backend *isolate_backend_of(enum isolation isolation);
/* For a new sandbox: `name`, if it can work here, or for "auto" the best that can. `accel` may be null. */
int isolate_choose(const char *name, const char *accel, enum isolation *ret, struct error *err);

/* For back ends: passes one end of a new stream over an INIT_CONTROL_FD socket, and returns the other. */
int isolate_open_stream(int control, struct error *err);
/* Removes what the back end of a killed supervisor has left on the host. */
void isolate_sweep(void);
