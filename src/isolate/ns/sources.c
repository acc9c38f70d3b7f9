#include "isolate/ns/sources.h"

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "isolate/covers.h"
#include "linux/mounts.h"

int sources_open_folder(const struct share *share, struct error *err)
{
    if (share->view.changes) {
        int top = open_dir_at(share->view.top, ".");
        return top < 0 ? error_code(err, top, "cannot open the private copy of %s", share->source) : top;
    }
    int fd = open_without_links(share->source, O_RDONLY | O_DIRECTORY);
    if (fd == -ELOOP)
        return error_set(err, -ELOOP, "%s now leads through a symbolic link; put the folder back", share->source);
    return fd < 0 ? error_code(err, fd, "cannot open %s", share->source) : fd;
}

/* The folder's owner appears as the sandbox's user. Its other users keep their host ids, so that they can write. */
static char *owner_lines(const struct idmap_side *side, uint32_t owner)
{
    struct buf lines = { 0 };
    /* Root in the sandbox has given the folder away. Only the host's root comes here, and made it. */
    if (owner - side->base < IDMAP_SIZE)
        owner = 0;
    uint32_t user = side->base + side->user;
    buf_printf(&lines, "%u %u 1\n", owner, user);
    if (side->user > 0)
        buf_printf(&lines, "%u %u %u\n", side->base, side->base, side->user);
    if (side->user + 1 < IDMAP_SIZE)
        buf_printf(&lines, "%u %u %u\n", user + 1, user + 1, IDMAP_SIZE - side->user - 1);
    return buf_take(&lines);
}

static int open_owner_map(const struct idmap *map, int folder, struct error *err)
{
    struct stat st;
    if (fstat(folder, &st) < 0)
        return error_errno(err, "cannot tell who owns a workspace");
    AUTO_FREE char *uid_lines = owner_lines(&map->uid, st.st_uid);
    AUTO_FREE char *gid_lines = owner_lines(&map->gid, st.st_gid);
    return userns_open(uid_lines, gid_lines, err);
}

int sources_open_share(const struct idmap *map, const struct share *share, struct error *err)
{
    if (share->view.changes) {
        int view = fcntl(share->view.mount, F_DUPFD_CLOEXEC, 0);
        return view < 0 ? error_errno(err, "cannot mount the private copy of %s", share->source) : view;
    }
    AUTO_CLOSE int folder = sources_open_folder(share, err);
    if (folder < 0)
        return folder;
    bool mapped = map->kind == IDMAP_SHIFTED;
    AUTO_CLOSE int userns = mapped ? open_owner_map(map, folder, err) : -1;
    if (mapped && userns < 0)
        return userns;

    int mount = mount_copy(folder, "", MOUNT_INERT | (share->read_only ? MOUNT_ATTR_RDONLY : 0), userns);
    if (mount == -EINVAL && mapped)
        return error_set(err, mount,
                         "the filesystem of %s, or of a mount below it, has no idmapped mounts, which root needs; "
                         "run kitbox as an ordinary user, or use a folder on ext4, xfs or btrfs",
                         share->source);
    return mount < 0 ? error_code(err, mount, "cannot mount %s", share->source) : mount;
}

int sources_open(const struct isolate_spec *spec, struct sources *sources, struct error *err)
{
    if (spec->share_count > ISOLATE_MAX_SHARES)
        return error_set(err, -E2BIG, "a sandbox has a limit of %d shared folders", ISOLATE_MAX_SHARES);
    AUTO_FREE char *init = dir_program("kitbox-init");
    sources->init = mount_copy(AT_FDCWD, init, MOUNT_INERT | MOUNT_ATTR_RDONLY, -1);
    if (sources->init == -EPERM)
        return userns_error(sources->init, err);
    if (sources->init < 0)
        return error_code(err, sources->init, "cannot mount %s", init);

    for (size_t i = 0; i < spec->share_count; i++) {
        bool from_host = spec->shares[i].kind != SHARE_MEMORY;
        int mount = from_host ? sources_open_share(&spec->map, &spec->shares[i], err) : -1;
        if (from_host && mount < 0)
            return mount;
        sources->shares[sources->share_count++] = mount;
    }
    return 0;
}

int sources_cover(const struct isolate_spec *spec, struct sources *sources, struct error *err)
{
    AUTO_FREE char *scratch = path_join(spec->root_dir, "covers");
    int r = 0;
    for (size_t i = 0; r >= 0 && i < sources->share_count; i++)
        r = covers_apply(&spec->shares[i], &spec->map, scratch, &sources->shares[i], err);
    return r;
}

void sources_close(struct sources *sources)
{
    close_fd(&sources->init);
    while (sources->share_count > 0)
        close_fd(&sources->shares[--sources->share_count]);
}
