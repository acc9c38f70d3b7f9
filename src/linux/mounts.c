#include "linux/mounts.h"

#include "base/fs.h"

int mount_new(const char *type, const char *const *options, unsigned attributes)
{
    AUTO_CLOSE int context = sys_fsopen(type, FSOPEN_CLOEXEC);
    if (context < 0)
        return negative_errno();
    for (; options && *options; options += 2)
        if (sys_fsconfig(context, FSCONFIG_SET_STRING, options[0], options[1], 0) < 0)
            return negative_errno();
    if (sys_fsconfig(context, FSCONFIG_SET_STRING, "source", type, 0) < 0 ||
        sys_fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return negative_errno();
    int mount = sys_fsmount(context, FSMOUNT_CLOEXEC, attributes);
    return mount < 0 ? negative_errno() : mount;
}

int mount_copy(int dir, const char *path, unsigned attributes, int userns)
{
    AUTO_CLOSE int tree = sys_open_tree(dir, path, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH);
    if (tree < 0)
        return negative_errno();
    /* The copy is private. Otherwise a later mount on the host would appear in it, without these attributes. */
    struct mount_attr change = { .attr_set = attributes, .propagation = MS_PRIVATE };
    if (userns >= 0) {
        change.attr_set |= MOUNT_ATTR_IDMAP;
        change.userns_fd = (unsigned)userns;
    }
    if (sys_mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &change) < 0)
        return negative_errno();
    return take_fd(&tree);
}

int mount_attach(int mount, int dir, const char *name)
{
    struct stat source, place;
    if (fstat(mount, &source) < 0)
        return negative_errno();
    if (fstatat(dir, name, &place, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) < 0) {
        int made = S_ISDIR(source.st_mode) ? mkdirat(dir, name, 0755) : mknodat(dir, name, S_IFREG | 0644, 0);
        if (made < 0)
            return negative_errno();
    } else if (S_ISLNK(place.st_mode)) {
        return -ELOOP;
    }
    if (sys_move_mount(mount, "", dir, name, MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return negative_errno();
    return 0;
}

int mount_attach_new(int mount, int dir, const char *name)
{
    AUTO_CLOSE int owned = mount;
    if (owned < 0)
        return owned;
    return mount_attach(owned, dir, name);
}

int mount_attach_in_root(int mount, int root, const char *path)
{
    AUTO_CLOSE int owned = mount;
    if (owned < 0)
        return owned;
    AUTO_CLOSE int place = make_dirs_in_root(root, path, 0755);
    if (place < 0)
        return place;
    return mount_attach(owned, place, "");
}
