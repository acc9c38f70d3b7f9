#include "isolate/ns/rootfs.h"

#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "isolate/ns/hostroot.h"
#include "isolate/ns/overlay.h"
#include "isolate/stack.h"
#include "linux/attach.h"
#include "linux/kernelfs.h"
#include "linux/mounts.h"

static int add_layers(const struct strv *paths, struct overlay *overlay, struct error *err)
{
    STRV_EACH(path, paths) {
        int fd = open_dir_at(AT_FDCWD, path);
        if (fd < 0)
            return error_code(err, fd, "cannot open the layer %s", path);
        overlay->lower[overlay->count++] = fd;
    }
    return 0;
}

static int open_layers(const struct isolate_spec *spec, struct overlay *overlay, struct error *err)
{
    if (spec->layers.len > ISOLATE_MAX_LAYERS)
        return error_set(err, -E2BIG, "the Kits have %zu layers, past the limit of %d", spec->layers.len,
                         ISOLATE_MAX_LAYERS);
    if (spec->frozen.len > ISOLATE_MAX_FROZEN)
        return error_set(err, -EBADMSG, "the list of layers in %s is damaged", spec->root_dir);
    if (spec->host_programs)
        overlay->lower[overlay->count++] = -1;
    int r = add_layers(&spec->layers, overlay, err);
    overlay->keeps_top = spec->frozen.len > 0;
    return r < 0 ? r : add_layers(&spec->frozen, overlay, err);
}

/* Open to all, because the namespace's root makes its own folders in there. The folder above is private. */
static int open_changes(const struct isolate_spec *spec, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" OVERLAY_FOLDER, spec->root_dir);
    int r = make_dirs(path, 0700);
    if (r == 0 && chmod(path, 0777) < 0)
        r = negative_errno();
    int fd = r < 0 ? r : open_dir_at(AT_FDCWD, path);
    return fd < 0 ? error_code(err, fd, "cannot open %s", path) : fd;
}

int rootfs_mount(const struct isolate_spec *spec, struct error *err)
{
    /* Opened first: the namespace's root may not pass through the host user's private folders. */
    CLEANUP(overlay_close) struct overlay overlay = { 0 };
    int r = open_layers(spec, &overlay, err);
    AUTO_CLOSE int changes = r < 0 ? r : open_changes(spec, err);
    r = changes < 0 ? changes : idmap_become_root(&spec->map, err);
    if (r == 0 && spec->host_programs) {
        overlay.lower[0] = hostroot_make_layer(changes, "host", err);
        r = MIN(overlay.lower[0], 0);
    }
    if (r < 0)
        return r;

    AUTO_CLOSE int root = overlay_mount(&overlay, changes, spec->disposable, changes, "root");
    if (root < 0)
        return error_code(err, root,
                          "cannot mount the sandbox's root with overlayfs (KITBOX_HOME must be on a local "
                          "filesystem with user xattrs, such as ext4, xfs or btrfs)");
    /* The sandbox's own changes lie below the host's /usr, and so they do once they are frozen. */
    for (size_t i = 0; i < spec->frozen.len; i++)
        close_fd(&overlay.lower[--overlay.count]);
    r = spec->host_programs ? hostroot_mount(&overlay, root, err) : 0;
    return r < 0 ? r : take_fd(&root);
}

int rootfs_enter(const struct isolate_spec *spec, const struct sources *sources, struct error *err)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return userns_error(negative_errno(), err);
    AUTO_CLOSE int root = rootfs_mount(spec, err);
    int r = MIN(root, 0);
    for (size_t i = 0; r == 0 && i < sources->share_count; i++)
        r = attach_share(root, sources->shares[i], &spec->map, spec->home, &spec->shares[i], err);
    /* After the shares, so that no link in the image can put a share over /proc, which the last steps rely on. */
    if (r == 0)
        r = kernelfs_mount(root, err);
    if (r < 0)
        return r;

    if (fchdir(root) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0)
        return error_errno(err, "cannot enter the sandbox's root");
    return 0;
}
