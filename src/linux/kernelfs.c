#include "linux/kernelfs.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "linux/mounts.h"

#define NO_PROGRAMS (MOUNT_INERT | MOUNT_ATTR_NOEXEC)

static int fill_dev(int dev)
{
    static const char *const devices[] = { "full", "null", "random", "tty", "urandom", "zero" };
    static const struct {
        const char *name, *target;
    } links[] = {
        { "fd", "/proc/self/fd" },       { "ptmx", "pts/ptmx" },          { "stdin", "/proc/self/fd/0" },
        { "stdout", "/proc/self/fd/1" }, { "stderr", "/proc/self/fd/2" },
    };
    TABLE_EACH(name, devices) {
        AUTO_FREE char *path = xasprintf("/dev/%s", *name);
        int r = mount_attach_new(mount_copy(AT_FDCWD, path, MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY, -1), dev, *name);
        if (r < 0)
            return r;
    }
    TABLE_EACH(link, links)
        if (symlinkat(link->target, dev, link->name) < 0)
            return negative_errno();

    int r = mount_attach_new(mount_new("devpts", MOUNT_OPTIONS("ptmxmode", "0666", "mode", "0620", "max", "1024"),
                                       MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC),
                             dev, "pts");
    if (r < 0)
        return r;
    return mount_attach_new(mount_new("tmpfs", MOUNT_OPTIONS("mode", "1777"), MOUNT_INERT), dev, "shm");
}

static int make_dev(int root)
{
    AUTO_CLOSE int dev = mount_new("tmpfs", MOUNT_OPTIONS("mode", "755", "size", "1m"), MOUNT_INERT);
    if (dev < 0)
        return dev;
    int r = mount_attach(dev, root, "dev");
    if (r < 0)
        return r;
    return fill_dev(dev);
}

int kernelfs_mount(int root, struct error *err)
{
    int r = mount_attach_new(mount_new("proc", NULL, NO_PROGRAMS), root, "proc");
    if (r == 0)
        r = mount_attach_new(mount_new("sysfs", NULL, NO_PROGRAMS | MOUNT_ATTR_RDONLY), root, "sys");
    if (r == -EPERM)
        return error_set(err, r,
                         "cannot mount /proc and /sys, because this host hides parts of its own; in a "
                         "container, pass --security-opt systempaths=unconfined");
    if (r < 0)
        return error_code(err, r, "cannot mount /proc and /sys (the image must have folders there, or nothing)");

    r = make_dev(root);
    return r < 0 ? error_code(err, r, "cannot make /dev") : 0;
}

/*
 * Container runtimes hide many parts of /proc. Most of those are open only to the host's root, which a sandbox never
 * is, so two are enough here. The sandbox's root could change the sysctls of its namespaces, so /proc/sys is made
 * read-only. The sandbox's user could list the keys of the host's user, so /proc/keys is hidden.
 */
int kernelfs_protect(struct error *err)
{
    static const struct {
        const char *path, *cover;
    } covers[] = {
        { "/proc/sys", "/proc/sys" },
        { "/proc/keys", "/dev/null" },
    };
    TABLE_EACH(row, covers) {
        if (access(row->path, F_OK) < 0)
            continue;
        int r = mount_attach_new(mount_copy(AT_FDCWD, row->cover, MOUNT_ATTR_RDONLY, -1), AT_FDCWD, row->path);
        if (r < 0)
            return error_code(err, r, "cannot protect %s", row->path);
    }
    return 0;
}
