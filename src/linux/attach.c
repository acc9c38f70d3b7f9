#include "linux/attach.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "linux/mounts.h"

static bool same_mount(int a, int b)
{
    struct statx first, second;
    return statx(a, "", AT_EMPTY_PATH, STATX_MNT_ID, &first) == 0 &&
           statx(b, "", AT_EMPTY_PATH, STATX_MNT_ID, &second) == 0 && first.stx_mnt_id == second.stx_mnt_id;
}

/* A workspace at /root/project is of no use if the image's /root is closed. Shared folders are left as they are. */
static void open_the_way(int root, const char *target)
{
    AUTO_FREE char *path = xstrdup(target);
    for (char *slash; (slash = strrchr(path, '/')) && slash > path;) {
        *slash = '\0';
        AUTO_CLOSE int dir = open_in_root(root, path, O_RDONLY | O_DIRECTORY, 0);
        struct stat st;
        if (dir >= 0 && same_mount(dir, root) && fstat(dir, &st) == 0 && !(st.st_mode & S_IXOTH))
            fchmod(dir, st.st_mode | S_IXGRP | S_IXOTH);
    }
}

/* The id that the sandbox's user has in the outer namespace. */
static uint32_t outer_id(const struct idmap *map, const struct idmap_side *side)
{
    return map->kind == IDMAP_SINGLE ? 0 : side->user;
}

/* An agent must be able to write ~/.tool when a volume is at ~/.tool/state, and a share has no folder of root's. */
static int make_place(int root, const struct idmap *map, const char *home, const char *target)
{
    int place = open_in_root(root, target, O_PATH | O_DIRECTORY, 0);
    if (place != -ENOENT || !strrchr(target, '/'))
        return place;
    const char *slash = strrchr(target, '/');
    AUTO_FREE char *above = xstrndup(target, (size_t)MAX(slash - target, 1));
    AUTO_CLOSE int parent = make_place(root, map, home, above);
    if (parent < 0)
        return parent;
    bool users = !same_mount(parent, root) || (!streq(home, "/") && path_is_within(target, home));
    if (mkdirat(parent, slash + 1, 0755) < 0 || (users && fchownat(parent, slash + 1, outer_id(map, &map->uid),
                                                                   outer_id(map, &map->gid), AT_SYMLINK_NOFOLLOW) < 0))
        return negative_errno();
    return open_in_root(root, target, O_PATH | O_DIRECTORY, 0);
}

static int new_memory(const struct idmap *map, const struct share *share)
{
    AUTO_FREE char *size = share->size ? xasprintf("%" PRIu64, share->size) : xstrdup("50%");
    AUTO_FREE char *mode = xasprintf("%o", share->mode);
    AUTO_FREE char *uid = xasprintf("%u", share->read_only ? 0 : outer_id(map, &map->uid));
    AUTO_FREE char *gid = xasprintf("%u", share->read_only ? 0 : outer_id(map, &map->gid));
    return mount_new("tmpfs", MOUNT_OPTIONS("size", size, "mode", mode, "uid", uid, "gid", gid), MOUNT_INERT);
}

int attach_share(int root, int mount, const struct idmap *map, const char *home, const struct share *share,
                 struct error *err)
{
    AUTO_CLOSE int place = make_place(root, map, home, share->target);
    struct stat top, here;
    int r = MIN(place, 0);
    if (r == 0 && fstat(root, &top) == 0 && fstat(place, &here) == 0 && top.st_dev == here.st_dev &&
        top.st_ino == here.st_ino)
        return error_set(err, -EINVAL, "%s leads to the sandbox's root, where nothing can be mounted", share->target);
    if (r == 0)
        r = share->kind == SHARE_MEMORY ? mount_attach_new(new_memory(map, share), place, "")
                                        : mount_attach(mount, place, "");
    if (r < 0)
        return error_code(err, r, "cannot mount %s at %s in the sandbox", share->source ?: "a tmpfs", share->target);
    open_the_way(root, share->target);
    return 0;
}
