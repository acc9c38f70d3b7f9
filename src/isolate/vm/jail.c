#include "isolate/vm/jail.h"

#include <libgen.h>
#include <limits.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/syscalls.h"
#include "linux/mounts.h"
#include "linux/rights.h"

#define READ_ONLY (MOUNT_INERT | MOUNT_ATTR_RDONLY)

int jail_begin(struct error *err)
{
    /* Any folder would do as the place, and every host has this one. */
    AUTO_CLOSE int jail = mount_new("tmpfs", MOUNT_OPTIONS("mode", "755", "size", "1m"), MOUNT_INERT);
    int r = jail < 0 ? jail : mount_attach(jail, AT_FDCWD, "/sys");
    return r < 0 ? error_code(err, r, "cannot make a root for the VM's programs") : take_fd(&jail);
}

int jail_add(int jail, int mount, const char *path, struct error *err)
{
    AUTO_FREE char *folder = xstrdup(path);
    AUTO_CLOSE int parent = mount < 0 ? mount : make_dirs_in_root(jail, dirname(folder), 0755);
    int r = parent < 0 ? parent : mount_attach(mount, parent, strrchr(path, '/') + 1);
    return r < 0 ? error_code(err, r, "cannot mount %s for the VM's programs", path) : 0;
}

int jail_add_programs(int jail, struct error *err)
{
    /* Of /usr, only what a program and its firmware are loaded from. */
    static const char *const paths[] = { "/lib",       "/lib64",          "/usr/lib",
                                         "/usr/lib64", "/usr/share/qemu", "/etc/ld.so.cache" };
    int r = 0;
    TABLE_EACH(path, paths) {
        char target[PATH_MAX] = "";
        if (r < 0 || access(*path, F_OK) < 0)
            continue;
        if (readlink(*path, target, sizeof target - 1) > 0 && symlinkat(target, jail, *path + 1) == 0)
            continue;
        AUTO_CLOSE int mount = mount_copy(AT_FDCWD, *path, READ_ONLY, -1);
        r = jail_add(jail, mount, *path, err);
    }
    AUTO_CLOSE int proc = mount_new("proc", NULL, MOUNT_INERT | MOUNT_ATTR_NOEXEC);
    return r < 0 ? r : jail_add(jail, proc, "/proc", err);
}

int jail_enter(int jail, struct error *err)
{
    struct mount_attr read_only = { .attr_set = MOUNT_ATTR_RDONLY };
    if (sys_mount_setattr(jail, "", AT_EMPTY_PATH, &read_only) < 0 || fchdir(jail) < 0 ||
        syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_errno(err, "cannot enter the root of the VM's programs");
    return 0;
}

int jail_limit(uint32_t rights, struct error *err)
{
    if (rights_bound(rights) < 0 || rights_pass_on(rights) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, "cannot confine the VM's programs");
    return 0;
}

int jail_devices(const struct strv *nodes)
{
    AUTO_CLOSE int dev = mount_new("tmpfs", MOUNT_OPTIONS("mode", "755"), MOUNT_ATTR_NOSUID);
    STRV_EACH(node, nodes) {
        struct stat st;
        const char *name = strrchr(node, '/') + 1;
        AUTO_FREE char *folder = xstrndup(node, (size_t)(name - node));
        AUTO_CLOSE int parent = dev < 0 ? dev : make_dirs_in_root(dev, folder + strlen("/dev"), 0755);
        if (parent < 0)
            return parent;
        if (stat(node, &st) < 0 || mknodat(parent, name, S_IFCHR, st.st_rdev) < 0 ||
            fchmodat(parent, name, 0666, 0) < 0)
            return negative_errno();
    }
    return take_fd(&dev);
}

int jail_exec(int program, const char *const *argv, int console, const int *fds, size_t fd_count, struct error *err)
{
    /* Each goes by way of a number above all the targets, so that none is overwritten before its turn. */
    int count = (int)fd_count + 3;
    AUTO_FREE int *moved = xcalloc((size_t)count, sizeof *moved);
    program = fcntl(program, F_DUPFD_CLOEXEC, count);
    for (int i = 0; i < count; i++)
        moved[i] = fcntl(i < 3 ? console : fds[i - 3], F_DUPFD_CLOEXEC, count);
    for (int i = 0; i < count; i++)
        if (dup2(moved[i], i) < 0)
            return error_errno(err, "cannot hand %s its descriptors", argv[0]);
    close_range((unsigned)count, ~0U, CLOSE_RANGE_CLOEXEC);
    execveat(program, "", (char *const *)argv, (char *const[]){ NULL }, AT_EMPTY_PATH);
    return error_errno(err, "cannot run %s", argv[0]);
}
