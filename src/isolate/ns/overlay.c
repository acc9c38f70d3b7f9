#include "isolate/ns/overlay.h"

#include <stdio.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/syscalls.h"
#include "isolate/stack.h"

void overlay_close(struct overlay *overlay)
{
    while (overlay->count > 0)
        close_fd(&overlay->lower[--overlay->count]);
}

/* The top of an overlay has the attributes of its upper folder. That gets its name last, in case we are killed. */
static int make_upper_like(int layer, int changes)
{
    if (faccessat(changes, UPPER_FOLDER, F_OK, 0) == 0)
        return 0;
    struct stat top;
    if (fstat(layer, &top) < 0 || (mkdirat(changes, "new", 0700) < 0 && errno != EEXIST) ||
        fchownat(changes, "new", top.st_uid, top.st_gid, 0) < 0 ||
        fchmodat(changes, "new", top.st_mode & 07777, 0) < 0 || renameat(changes, "new", changes, UPPER_FOLDER) < 0)
        return negative_errno();
    return 0;
}

int overlay_mount(const struct overlay *overlay, int changes, bool disposable, int dir, const char *name)
{
    /* Folders are named by descriptor, from /proc/self/fd. That fits every layer in the one page that options
     * may take, needs no escaping, and keeps host paths out of the sandbox's mount table. */
    AUTO_BUF struct buf options = { 0 };
    buf_add_str(&options, "userxattr,lowerdir=");
    for (size_t i = overlay->count; i-- > 0;)
        buf_printf(&options, "%d%s", overlay->lower[i], i > 0 ? ":" : "");

    AUTO_CLOSE int upper = -1, work = -1;
    if (changes >= 0) {
        int r = overlay->keeps_top ? make_upper_like(overlay->lower[overlay->count - 1], changes) : 0;
        if (r < 0)
            return r;
        upper = make_dirs_in_root(changes, UPPER_FOLDER, 0755);
        work = make_dirs_in_root(changes, "work", 0700);
        if (upper < 0 || work < 0)
            return MIN(upper, work);
        /* Unmounting syncs the whole disk unless the overlay is volatile. */
        buf_printf(&options, ",upperdir=%d,workdir=%d%s", upper, work, disposable ? ",volatile" : "");
    }

    AUTO_CLOSE int place = make_dirs_in_root(dir, name, 0755);
    if (place < 0)
        return place;
    unsigned long flags = MS_NODEV | (changes < 0 ? MS_RDONLY | MS_NOSUID : 0);
    if (chdir("/proc/self/fd") < 0 || mount("overlay", FD_PATH(place), "overlay", flags, options.data) < 0)
        return negative_errno();
    AUTO_CLOSE int root = open_in_root(dir, name, O_PATH | O_DIRECTORY, 0);
    /* If the kernel cannot make its own folder in `work`, it mounts read-only and tells nobody. Our try finds why. */
    struct statvfs mounted;
    if (root >= 0 && work >= 0 && fstatvfs(root, &mounted) == 0 && (mounted.f_flag & ST_RDONLY))
        return mkdirat(work, "work", 0) < 0 ? negative_errno() : -EROFS;
    return take_fd(&root);
}
