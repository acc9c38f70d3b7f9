#include <arpa/inet.h>
#include <limits.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/json.h"
#include "wire/init.h"
#include "wire/walk.h"

struct sender {
    int stream;
    const struct walk_source *source;
    json_t *links; /* {device and inode: the first path} */
    char *chunk;
};

static int put(const struct sender *sender, enum frame_type type, struct slice payload, struct error *err)
{
    return frame_send(sender->stream, type, payload) < 0 ? error_set(err, -EPIPE, "the copy was cut off") : 0;
}

static int put_entry(const struct sender *sender, const struct walk_entry *entry, struct error *err)
{
    const uint64_t numbers[] = { entry->mode, entry->uid,         entry->gid,  entry->size >> 32,
                                 entry->size, entry->mtime >> 32, entry->mtime };
    AUTO_BUF struct buf frame = { 0 };
    TABLE_EACH(number, numbers)
        buf_add(&frame, &(uint32_t){ htonl((uint32_t)*number) }, sizeof(uint32_t));
    buf_add(&frame, entry->name, strlen(entry->name) + 1);
    buf_add(&frame, entry->target, strlen(entry->target) + 1);
    buf_add(&frame, entry->capability.data, entry->capability.len);
    return put(sender, FRAME_ENTRY, buf_slice(&frame), err);
}

static int put_replaced(const struct sender *sender, struct walk_entry *entry, struct slice content, struct error *err)
{
    entry->size = content.len;
    int r = put_entry(sender, entry, err);
    if (r < 0)
        return r;
    struct slice part;
    do {
        slice_take(&content, MIN(content.len, (size_t)FRAME_CHUNK), &part);
        r = put(sender, FRAME_CONTENT, part, err);
    } while (r == 0 && part.len > 0);
    return r;
}

/*
 * The receiver has been told `size`, so a file that grows meanwhile is cut there. Files in /proc claim a size of 0, so
 * such a file is read to its end. The last frame is empty.
 */
static int put_content(const struct sender *sender, int fd, const char *path, uint64_t size, struct error *err)
{
    uint64_t left = size ?: UINT64_MAX;
    for (;;) {
        ssize_t n = read(fd, sender->chunk, MIN(left, (uint64_t)FRAME_CHUNK));
        if (n < 0)
            return error_errno(err, "cannot read %s", path);
        int r = put(sender, FRAME_CONTENT, (struct slice){ sender->chunk, (size_t)n }, err);
        if (r < 0 || n == 0)
            return r;
        left -= (uint64_t)n;
    }
}

static int put_file(const struct sender *sender, int place, const char *path, struct walk_entry entry,
                    struct error *err)
{
    AUTO_CLOSE int fd = open(FD_PATH(place), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot read %s", path);
    char capability[64];
    ssize_t n = sender->source->filter ? fgetxattr(fd, "security.capability", capability, sizeof capability) : 0;
    entry.capability = (struct slice){ capability, (size_t)MAX(n, 0) };
    int r = put_entry(sender, &entry, err);
    if (r < 0)
        return r;
    return put_content(sender, fd, path, entry.size, err);
}

/* The path under which this file has been sent before, or "". */
static const char *earlier_link(const struct sender *sender, const struct statx *st, const char *path)
{
    AUTO_FREE char *key = xasprintf("%x %x %llx", st->stx_dev_major, st->stx_dev_minor, st->stx_ino);
    const char *first = json_get_str(sender->links, key);
    if (!first)
        json_object_set_new(sender->links, key, json_string_nocheck(path));
    return first ?: "";
}

static int put_tree(const struct sender *sender, int dir, const char *name, const char *path, size_t depth,
                    struct error *err);

static int put_children(const struct sender *sender, int place, const char *path, size_t depth, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    int r = list_dir_at(place, ".", &names);
    if (r < 0)
        return error_code(err, r, "cannot read %s", path);
    for (size_t i = 0; i < names.len; i++) {
        AUTO_FREE char *below = xasprintf("%s/%s", streq(path, "/") ? "" : path, names.items[i]);
        r = put_tree(sender, place, names.items[i], below, depth + 1, err);
        if (r < 0)
            return r;
    }
    return put(sender, FRAME_LEAVE, slice_of(""), err);
}

static int put_tree(const struct sender *sender, int dir, const char *name, const char *path, size_t depth,
                    struct error *err)
{
    const struct walk_source *source = sender->source;
    if (depth >= WALK_MAX_DEPTH)
        return error_set(err, -ELOOP, "%.200s... is past the limit of %d levels", path, WALK_MAX_DEPTH);
    bool follow = depth == 0 && source->follow;
    AUTO_CLOSE int place = openat(dir, name, O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW));
    struct statx st;
    if (place < 0 || statx(place, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &st) < 0) {
        /* The sandbox goes on running, and may have removed the entry since its folder was listed. */
        if (errno == ENOENT && depth > 0)
            return 0;
        return error_errno(err, "cannot read %s", path);
    }
    if (source->filter && depth > 0 && (st.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return 0;

    AUTO_FREE char *target = xcalloc(1, PATH_MAX);
    if (S_ISLNK(st.stx_mode) && readlinkat(place, "", target, PATH_MAX - 1) < 0)
        return error_errno(err, "cannot read %s", path);
    struct walk_entry entry = { .mode = st.stx_mode,
                                .uid = st.stx_uid,
                                .gid = st.stx_gid,
                                .size = st.stx_size,
                                .mtime = (uint64_t)st.stx_mtime.tv_sec,
                                .name = depth ? name : ".",
                                .target = target,
                                .capability = slice_of("") };
    AUTO_BUF struct buf content = { 0 };
    enum walk_verdict verdict = source->filter ? source->filter(source->context, path, &entry, &content) : WALK_KEEP;
    if (verdict == WALK_OMIT)
        return 0;
    if (verdict == WALK_REPLACE)
        return put_replaced(sender, &entry, buf_slice(&content), err);

    if (source->filter && S_ISREG(entry.mode) && st.stx_nlink > 1)
        entry.target = earlier_link(sender, &st, path);
    if (S_ISREG(entry.mode) && !*entry.target)
        return put_file(sender, place, path, entry, err);
    int r = put_entry(sender, &entry, err);
    if (r < 0 || !S_ISDIR(entry.mode))
        return r;
    return put_children(sender, place, path, depth, err);
}

int walk_send(int stream, const struct walk_source *source, struct error *err)
{
    AUTO_JSON json_t *links = json_object();
    AUTO_FREE char *chunk = xmalloc(FRAME_CHUNK);
    int r = put_tree(&(struct sender){ stream, source, links, chunk }, source->dir, source->name, source->path, 0, err);
    if (r < 0)
        frame_send(stream, FRAME_STDERR, slice_of(err->message));
    return r;
}
