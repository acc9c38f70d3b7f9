#include "isolate/covers.h"

#include <linux/openat2.h>
#include <sys/syscall.h>

#include "base/fs.h"
#include "base/syscalls.h"
#include "linux/mounts.h"

#define EMPTY_FILE "empty-file"
#define EMPTY_FOLDER "empty"
#define STAGE "stage"

static int open_scratch(const char *path)
{
    int r = make_dirs(path, 0700);
    AUTO_CLOSE int dir = r < 0 ? r : open_dir_at(AT_FDCWD, path);
    if (dir < 0)
        return dir;
    return mkdirat(dir, STAGE, 0700) < 0 && errno != EEXIST ? negative_errno() : take_fd(&dir);
}

static int mount_empty(int scratch, bool folder)
{
    const char *name = folder ? EMPTY_FOLDER : EMPTY_FILE;
    int r = folder ? mkdirat(scratch, name, 0555) : mknodat(scratch, name, S_IFREG | 0444, 0);
    if (r < 0 && errno != EEXIST)
        return negative_errno();
    return mount_copy(scratch, name, MOUNT_INERT | MOUNT_ATTR_RDONLY, -1);
}

/* No link is followed, since another sandbox may be changing the folder. A link itself can be pinned. */
static int apply_cover(int tree, int scratch, const struct cover *cover)
{
    struct open_how how = { .flags = O_PATH | O_NOFOLLOW | O_CLOEXEC,
                            .resolve = RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH };
    AUTO_CLOSE int place = (int)syscall(SYS_openat2, tree, cover->path, &how, sizeof how);
    struct stat st;
    if (place < 0 && cover->if_reachable && (errno == ENOENT || errno == EACCES))
        return 0;
    if (place < 0 || fstat(place, &st) < 0)
        return negative_errno();
    if (S_ISLNK(st.st_mode) && cover->kind != COVER_PINNED)
        return -ELOOP;

    AUTO_CLOSE int mount = cover->kind == COVER_HIDDEN
                               ? mount_empty(scratch, S_ISDIR(st.st_mode))
                               : mount_copy(place, "", cover->kind == COVER_READ_ONLY ? MOUNT_ATTR_RDONLY : 0, -1);
    if (mount < 0)
        return mount;
    if (sys_move_mount(mount, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return negative_errno();
    return 0;
}

int covers_apply(const struct share *share, const char *scratch, int *tree, struct error *err)
{
    if (share->cover_count == 0)
        return 0;
    /* Older kernels mount only on what is attached. The stage goes with the namespace, as unmounting is slow. */
    AUTO_CLOSE int dir = open_scratch(scratch);
    int r = dir < 0 ? dir : mount_attach(*tree, dir, STAGE);
    if (r < 0)
        return error_code(err, r, "cannot prepare the mounts of %s", share->source);

    for (size_t i = 0; i < share->cover_count; i++) {
        r = apply_cover(*tree, dir, &share->covers[i]);
        if (r < 0)
            return error_code(err, r, "cannot protect %s in %s", share->covers[i].path, share->source);
    }
    int covered = mount_copy(*tree, "", 0, -1);
    if (covered < 0)
        return error_code(err, covered, "cannot mount %s", share->source);
    close_fd(tree);
    *tree = covered;
    return 0;
}
