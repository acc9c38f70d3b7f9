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
    return r < 0 ? r : mount_attach_new(mount_new("tmpfs", MOUNT_OPTIONS("mode", "1777"), MOUNT_INERT), dev, "shm");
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

    AUTO_CLOSE int dev = mount_new("tmpfs", MOUNT_OPTIONS("mode", "755", "size", "1m"), MOUNT_INERT);
    r = dev < 0 ? dev : mount_attach(dev, root, "dev");
    if (r == 0)
        r = fill_dev(dev);
    return r < 0 ? error_code(err, r, "cannot make /dev") : 0;
}

/*
 * The rest of what container runtimes usually hide is open only to the host's root, which a sandbox never is.
 * Its root does have the owner's rights to the sysctls of its namespaces, and its user may list the host
 * user's keys.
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
