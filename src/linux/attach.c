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

/*
 * A workspace at /root/project is of no use if the sandbox's user cannot pass through the image's /root. So everyone
 * may search the folders above `target`. Those on another mount belong to the host, and are left as they are.
 */
static void make_parents_searchable(int root, const char *target)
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

/*
 * Opens the folder `target`, and makes it and its parents where they are missing. New folders are root's, with two
 * exceptions that go to the sandbox's user. One is the home: with a volume at ~/.tool/state, an agent must still be
 * able to write ~/.tool. The other is a folder inside another share, where root's would be left behind on the host.
 */
static int make_mount_point(int root, const struct idmap *map, const char *home, const char *target)
{
    int place = open_in_root(root, target, O_PATH | O_DIRECTORY, 0);
    const char *slash = strrchr(target, '/');
    if (place != -ENOENT || !slash)
        return place;
    AUTO_FREE char *above = xstrndup(target, (size_t)MAX(slash - target, 1));
    AUTO_CLOSE int parent = make_mount_point(root, map, home, above);
    if (parent < 0)
        return parent;

    const char *name = slash + 1;
    if (mkdirat(parent, name, 0755) < 0)
        return negative_errno();
    bool in_share = !same_mount(parent, root);
    bool in_home = !streq(home, "/") && path_is_within(target, home);
    if ((in_share || in_home) &&
        fchownat(parent, name, outer_id(map, &map->uid), outer_id(map, &map->gid), AT_SYMLINK_NOFOLLOW) < 0)
        return negative_errno();
    return open_in_root(root, target, O_PATH | O_DIRECTORY, 0);
}

static int new_tmpfs(const struct idmap *map, const struct share *share)
{
    AUTO_FREE char *size = share->size ? xasprintf("%" PRIu64, share->size) : xstrdup("50%");
    AUTO_FREE char *mode = xasprintf("%o", share->mode);
    AUTO_FREE char *uid = xasprintf("%u", share->read_only ? 0 : outer_id(map, &map->uid));
    AUTO_FREE char *gid = xasprintf("%u", share->read_only ? 0 : outer_id(map, &map->gid));
    return mount_new("tmpfs", MOUNT_OPTIONS("size", size, "mode", mode, "uid", uid, "gid", gid), MOUNT_INERT);
}

static int cannot_mount(const struct share *share, int code, struct error *err)
{
    return error_code(err, code, "cannot mount %s at %s in the sandbox", share->source ?: "a tmpfs", share->target);
}

int attach_share(int root, int mount, const struct idmap *map, const char *home, const struct share *share,
                 struct error *err)
{
    AUTO_CLOSE int place = make_mount_point(root, map, home, share->target);
    if (place < 0)
        return cannot_mount(share, place, err);
    if (fd_is_same_file(root, place))
        return error_set(err, -EINVAL, "%s leads to the sandbox's root, where nothing can be mounted", share->target);

    int r;
    if (share->kind == SHARE_MEMORY)
        r = mount_attach_new(new_tmpfs(map, share), place, "");
    else
        r = mount_attach(mount, place, "");
    if (r < 0)
        return cannot_mount(share, r, err);
    make_parents_searchable(root, share->target);
    return 0;
}
