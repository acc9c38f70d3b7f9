#include "isolate/covers.h"

#include "base/fs.h"
#include "base/syscalls.h"
#include "guard/client.h"
#include "linux/mounts.h"

#define EMPTY_FILE "empty-file"
#define EMPTY_FOLDER "empty"

/* The mounts from which a share is put together. */
struct parts {
    int scratch;
    int guarded, unguarded; /* each has all of the share */
};

static void parts_close(struct parts *parts)
{
    close_fd(&parts->scratch);
    close_fd(&parts->guarded);
    close_fd(&parts->unguarded);
}

static int open_scratch(const char *path)
{
    int r = make_dirs(path, 0700);
    return r < 0 ? r : open_dir_at(AT_FDCWD, path);
}

/* Older kernels mount only on, and copy only from, what is attached. A stage goes with the namespace. */
static int stage(int mount, int scratch, const char *name)
{
    if (mkdirat(scratch, name, 0700) < 0 && errno != EEXIST)
        return negative_errno();
    return sys_move_mount(mount, "", scratch, name, MOVE_MOUNT_F_EMPTY_PATH) < 0 ? negative_errno() : 0;
}

static int mount_empty(int scratch, bool folder)
{
    const char *name = folder ? EMPTY_FOLDER : EMPTY_FILE;
    int r = folder ? mkdirat(scratch, name, 0555) : mknodat(scratch, name, S_IFREG | 0444, 0);
    if (r < 0 && errno != EEXIST)
        return negative_errno();
    return mount_copy(scratch, name, MOUNT_INERT | MOUNT_ATTR_RDONLY, -1);
}

/* No link is followed, since another sandbox may be changing the folder. */
static int open_place(int tree, const char *path)
{
    return open_beneath(tree, path, O_PATH | O_NOFOLLOW);
}

static int make_cover(const struct parts *parts, const struct cover *cover, int place, bool is_folder)
{
    if (cover->kind == COVER_HIDDEN) {
        idmap_return_root();
        return mount_empty(parts->scratch, is_folder);
    }
    if (cover->kind < COVER_HIDDEN)
        return mount_copy(place, "", cover->kind == COVER_READ_ONLY ? MOUNT_ATTR_RDONLY : 0, -1);
    AUTO_CLOSE int same = open_place(cover->kind == COVER_GUARDED ? parts->guarded : parts->unguarded, cover->path);
    return same < 0 ? same : mount_copy(same, "", 0, -1);
}

static int apply_cover(int tree, const struct parts *parts, const struct cover *cover)
{
    AUTO_CLOSE int place = open_place(tree, cover->path);
    if (cover->if_reachable && (place == -ENOENT || place == -EACCES))
        return 0;
    if (place < 0)
        return place;
    struct stat st;
    if (fstat(place, &st) < 0)
        return negative_errno();
    if (S_ISLNK(st.st_mode) && cover->kind != COVER_PINNED)
        return -ELOOP;

    AUTO_CLOSE int mount = make_cover(parts, cover, place, S_ISDIR(st.st_mode));
    if (mount < 0)
        return mount;
    if (sys_move_mount(mount, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return negative_errno();
    return 0;
}

/* The guard gets a copy of the mount, in which it does not meet the covers that it serves itself. */
static int add_guard(const struct share *share, const struct idmap *map, struct parts *parts, int *tree,
                     struct error *err)
{
    AUTO_CLOSE int backing = mount_copy(*tree, "", 0, -1);
    if (backing < 0)
        return error_code(err, backing, "cannot mount %s for its guard", share->source);
    parts->guarded = guard_mount(share->guard.channel, map, backing, err);
    if (parts->guarded < 0)
        return parts->guarded;
    int r = stage(parts->guarded, parts->scratch, "guarded");
    if (r < 0)
        return error_code(err, r, "cannot mount the guard of %s", share->source);

    parts->unguarded = take_fd(tree);
    unsigned attributes = share->read_only ? MOUNT_ATTR_RDONLY : 0;
    *tree = mount_copy(share->guard.serves_all ? parts->guarded : parts->unguarded, "", attributes, -1);
    r = *tree < 0 ? *tree : stage(*tree, parts->scratch, "mixed");
    return r < 0 ? error_code(err, r, "cannot mount the guard of %s", share->source) : 0;
}

int covers_apply(const struct share *share, const struct idmap *map, const char *scratch, int *tree, struct error *err)
{
    if (share->cover_count == 0 && !share->guard.is_needed)
        return 0;
    CLEANUP(parts_close) struct parts parts = { open_scratch(scratch), -1, -1 };
    int r = parts.scratch < 0 ? parts.scratch : stage(*tree, parts.scratch, "stage");
    if (r < 0)
        return error_code(err, r, "cannot prepare the mounts of %s", share->source);
    r = share->guard.is_needed ? add_guard(share, map, &parts, tree, err) : 0;
    if (r < 0)
        return r;

    for (size_t i = 0; i < share->cover_count; i++) {
        if (share->covers[i].is_by_name)
            continue;
        if (share->guard.is_needed && map->kind == IDMAP_SHIFTED)
            idmap_borrow_root();
        r = apply_cover(*tree, &parts, &share->covers[i]);
        idmap_return_root();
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
