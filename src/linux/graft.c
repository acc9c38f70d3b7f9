#include "linux/graft.h"

#include "base/fs.h"
#include "linux/mounts.h"

static bool is_unmounted_socket(int file)
{
    struct statx st;
    return statx(file, "", AT_EMPTY_PATH, STATX_TYPE, &st) == 0 && S_ISSOCK(st.stx_mode) &&
           !(st.stx_attributes & STATX_ATTR_MOUNT_ROOT);
}

int graft_socket(const char *from, const char *to)
{
    AUTO_CLOSE int root = open_dir_at(AT_FDCWD, "/");
    if (root < 0)
        return root;
    AUTO_CLOSE int source = open_in_root(root, from, O_PATH | O_NOFOLLOW, 0);
    if (source < 0)
        return source;
    if (!is_unmounted_socket(source))
        return -ENOTSOCK;
    AUTO_CLOSE int place = open_in_root(root, to, O_PATH | O_NOFOLLOW, 0);
    if (place == -ENOENT)
        return 0;
    if (place < 0)
        return place;
    if (!is_unmounted_socket(place))
        return 0;
    return mount_attach_new(mount_copy(source, "", MOUNT_INERT, -1), place, "");
}

int graft_read_only(const char *path)
{
    AUTO_CLOSE int file = open_without_links(path, O_PATH);
    if (file < 0)
        return file;
    return mount_attach_new(mount_copy(file, "", MOUNT_INERT | MOUNT_ATTR_RDONLY, -1), file, "");
}
