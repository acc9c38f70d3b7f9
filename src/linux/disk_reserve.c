#include "linux/disk_reserve.h"

#include "base/alloc.h"
#include "base/env.h"
#include "base/text.h"
#include "kit/formats.h"

#define LEAST_BYTES (512ULL << 20)
#define MOST_BYTES (2ULL << 30)
#define MOST_INODES 100000ULL

static bool read_setting(uint64_t *ret_bytes)
{
    return size_in_bytes(env_text(ENV_KITBOX_DISK_RESERVE), ret_bytes);
}

int disk_reserve_check(struct error *err)
{
    const char *setting = env_text(ENV_KITBOX_DISK_RESERVE);
    if (*setting && !read_setting(&(uint64_t){ 0 }))
        return error_set(err, -EINVAL, "KITBOX_DISK_RESERVE is a size such as 500m or 10g, or 0 for none, not '%s'",
                         setting);
    return 0;
}

/* A twentieth of the disk, within fixed bounds. Of a very small disk, no more than a quarter. */
static uint64_t default_reserve(uint64_t total)
{
    uint64_t reserve = MAX(total / 20, LEAST_BYTES);
    reserve = MIN(reserve, MOST_BYTES);
    return MIN(reserve, total / 4);
}

struct disk_room disk_room_bytes(const struct statfs *disk)
{
    uint64_t block = (uint64_t)disk->f_frsize;
    uint64_t total = disk->f_blocks * block;
    if (total == 0)
        return (struct disk_room){ 0 };
    uint64_t reserve = 0;
    if (!read_setting(&reserve))
        reserve = default_reserve(total);
    return (struct disk_room){ disk->f_bavail * block, reserve };
}

struct disk_room disk_room_inodes(const struct statfs *disk)
{
    uint64_t bytes = 0;
    if (disk->f_files == 0 || (read_setting(&bytes) && bytes == 0))
        return (struct disk_room){ 0 };
    return (struct disk_room){ disk->f_ffree, MIN(disk->f_files / 4, MOST_INODES) };
}

bool disk_reserve_is_reached(const char *path)
{
    struct statfs disk;
    if (statfs(path, &disk) < 0)
        return false;
    struct disk_room bytes = disk_room_bytes(&disk), inodes = disk_room_inodes(&disk);
    return bytes.free < bytes.reserve || inodes.free < inodes.reserve;
}

uint64_t disk_floor_spare(struct disk_floor *floor, int fd)
{
    struct statfs disk;
    if (fstatfs(fd, &disk) < 0)
        return UINT64_MAX;
    struct disk_room bytes = disk_room_bytes(&disk), inodes = disk_room_inodes(&disk);
    if (!floor->is_known || memcmp(&floor->disk, &disk.f_fsid, sizeof floor->disk) != 0)
        *floor = (struct disk_floor){ .is_known = true,
                                      .disk = disk.f_fsid,
                                      .bytes = MIN(bytes.reserve, bytes.free / 2),
                                      .inodes = MIN(inodes.reserve, inodes.free / 2) };
    if (inodes.free < floor->inodes)
        return 0;
    return bytes.reserve == 0 ? UINT64_MAX : bytes.free - MIN(bytes.free, floor->bytes);
}

int disk_floor_check(struct disk_floor *floor, int fd, uint64_t bytes, struct error *err)
{
    uint64_t spare = disk_floor_spare(floor, fd);
    if (spare > 0 && spare >= bytes)
        return 0;
    AUTO_FREE char *left = text_size(spare);
    return error_set(err, -ENOSPC,
                     "the disk can spare only %s, and keeps the rest in reserve. Make room there, or give the reserve "
                     "up with KITBOX_DISK_RESERVE=0",
                     left);
}
