#include "isolate/ns/confine.h"

#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "isolate/ns/socket_scope.h"
#include "linux/kernelfs.h"
#include "linux/rights.h"

/* Made by filter_compiler.c. */
extern const struct sock_fprog sandbox_filter, brokered_filter, rename_steps;

/* The same ids as in the outer namespace, range by range, since a range may not span two of its parent's. */
static char *nested_lines(const struct idmap *map, const struct idmap_side *side)
{
    if (map->kind == IDMAP_SINGLE)
        return xasprintf("%u 0 1\n", side->user);
    struct buf lines = { 0 };
    AUTO_FREE char *outer = idmap_lines(map, side);
    for (struct slice rest = slice_of(outer), line, inside, host; slice_take_field(&rest, '\n', &line);)
        if (slice_take_field(&line, ' ', &inside) && slice_take_field(&line, ' ', &host))
            buf_printf(&lines, "%.*s %.*s %.*s\n", SLICE_ARGS(inside), SLICE_ARGS(inside), SLICE_ARGS(line));
    return buf_take(&lines);
}

static int enter_nested(const struct idmap *map, struct error *err)
{
    /* Changing ids made our /proc files the host root's, and the new namespace's map is written through them. */
    prctl(PR_SET_DUMPABLE, 1);
    AUTO_FREE char *uid_lines = nested_lines(map, &map->uid);
    AUTO_FREE char *gid_lines = nested_lines(map, &map->gid);
    AUTO_CLOSE int nested = userns_open(uid_lines, gid_lines, err);
    if (nested < 0)
        return nested;
    return setns(nested, CLONE_NEWUSER) < 0 ? userns_error(negative_errno(), err) : 0;
}

/* Without no-new-privs, which would break sudo. CAP_SYS_ADMIN, which we have until the exec, allows that. */
static int load_filter(const struct sock_fprog *filter, unsigned flags)
{
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER | flags, filter);
}

int confine_load_patient_filter(const struct sock_fprog *filter)
{
    enum {
        WAIT_KILLABLE_RECV = 1 << 5
    };
    int listener = load_filter(filter, WAIT_KILLABLE_RECV);
    return listener < 0 && errno == EINVAL ? load_filter(filter, 0) : listener;
}

static int load_sandbox_filter(bool brokered, bool holds_renames)
{
    if (!holds_renames)
        return brokered ? confine_load_patient_filter(&brokered_filter) : load_filter(&sandbox_filter, 0);
    const struct sock_fprog *rest = brokered ? &brokered_filter : &sandbox_filter;
    unsigned short count = rename_steps.len + rest->len;
    AUTO_FREE struct sock_filter *steps = xcalloc(count, sizeof *steps);
    memcpy(steps, rename_steps.filter, rename_steps.len * sizeof *steps);
    memcpy(steps + rename_steps.len, rest->filter, rest->len * sizeof *steps);
    return confine_load_patient_filter(&(struct sock_fprog){ count, steps });
}

int confine_self(const struct idmap *map, bool brokered, bool holds_renames, struct error *err)
{
    int r = kernelfs_protect(err);
    if (r == 0)
        r = enter_nested(map, err);
    if (r == 0 && !brokered)
        r = socket_scope_enter(err);
    if (r < 0)
        return r;
    if (rights_bound(RIGHTS_OF_WORKLOAD) < 0)
        return error_errno(err, "cannot drop capabilities");

    int listener = load_sandbox_filter(brokered, holds_renames);
    return listener < 0 ? error_errno(err, "cannot load the system call filter") : listener;
}
