#include <libgen.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "wire/walk.h"

/* A folder that is being filled, or the file that is being written. */
struct level {
    int fd;
    char *name;
    bool is_new;
    mode_t mode;
    uint64_t mtime;
};

struct extraction {
    struct level levels[WALK_MAX_DEPTH + 1]; /* the first is the folder that holds the top entry */
    size_t depth;
    const char *top;
    bool needs_folder;
    mode_t mask;
    const struct walk_room *room;

    /*
     * A file or link is made under a temporary name, and renamed when it is complete. So nothing is written through a
     * link that had its name, and a copy that fails leaves the old file as it was.
     */
    char *temporary;
    struct level file;
};

static void level_close(struct level *level)
{
    close_fd(&level->fd);
    free(take_ptr(&level->name));
}

static void extraction_free(struct extraction *x)
{
    if (x->file.name)
        unlinkat(x->levels[x->depth].fd, x->temporary, 0);
    level_close(&x->file);
    for (size_t i = 0; i <= x->depth; i++)
        level_close(&x->levels[i]);
    free(x->temporary);
}

static int fail(const struct extraction *x, const char *name, int code, struct error *err)
{
    AUTO_BUF struct buf path = { 0 };
    for (size_t i = 0; i <= x->depth; i++)
        buf_printf(&path, "%s/", x->levels[i].name);
    return error_code(err, code, "cannot write %s%s", buf_str(&path), name);
}

static int check_room(const struct extraction *x, const char *name, uint64_t bytes, struct error *err)
{
    if (!x->room)
        return 0;
    int r = x->room->check(x->room->context, x->levels[x->depth].fd, bytes, err);
    return r < 0 ? error_wrap(err, r, "cannot write %s in %s", name, x->levels[x->depth].name) : 0;
}

static int set_mode_and_time(const struct level *level)
{
    const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { .tv_sec = (time_t)level->mtime } };
    if (fchmod(level->fd, level->mode) < 0 || futimens(level->fd, times) < 0)
        return negative_errno();
    return 0;
}

static int give_name(struct extraction *x, struct error *err)
{
    int dir = x->levels[x->depth].fd;
    if (renameat(dir, x->temporary, dir, x->file.name) < 0)
        return fail(x, x->file.name, negative_errno(), err);
    level_close(&x->file);
    return 0;
}

static int enter_folder(struct extraction *x, const char *name, struct level level, struct error *err)
{
    int dir = x->levels[x->depth].fd;
    level.is_new = mkdirat(dir, name, 0700) == 0;
    if (!level.is_new && errno != EEXIST)
        return fail(x, name, negative_errno(), err);
    level.fd = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (level.fd < 0)
        return fail(x, name, negative_errno(), err);
    level.name = xstrdup(name);
    x->levels[++x->depth] = level;
    return 0;
}

static int begin_file(struct extraction *x, const char *name, struct level level, struct error *err)
{
    level.fd = openat(x->levels[x->depth].fd, x->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (level.fd < 0)
        return fail(x, name, negative_errno(), err);
    level.name = xstrdup(name);
    x->file = level;
    return 0;
}

static int make_link(struct extraction *x, const char *name, const char *target, struct error *err)
{
    if (symlinkat(target, x->levels[x->depth].fd, x->temporary) < 0)
        return fail(x, name, negative_errno(), err);
    x->file = (struct level){ .fd = -1, .name = xstrdup(name) };
    return give_name(x, err);
}

static int enter(void *context, const struct walk_entry *entry, size_t depth, struct error *err)
{
    struct extraction *x = context;
    const char *name = depth == 0 ? x->top : entry->name;
    int r = check_room(x, name, S_ISREG(entry->mode) ? entry->size : 0, err);
    if (r < 0)
        return r;

    struct level level = { .fd = -1, .mode = entry->mode & 0777 & ~x->mask, .mtime = entry->mtime };
    if (S_ISDIR(entry->mode))
        return enter_folder(x, name, level, err);
    if (depth == 0 && x->needs_folder)
        return fail(x, name, -ENOTDIR, err);
    if (S_ISLNK(entry->mode))
        return make_link(x, name, entry->target, err);
    /* A file with a target is a hard link, which could name any file of the receiver's. */
    if (S_ISREG(entry->mode) && !*entry->target)
        return begin_file(x, name, level, err);

    if (depth == 0)
        return error_set(err, -EINVAL, "only files, folders and symbolic links can be copied");
    notice("skipped %s, which is no file, folder or symbolic link", name);
    return 0;
}

static int end_file(struct extraction *x, struct error *err)
{
    int r = set_mode_and_time(&x->file);
    if (r < 0)
        return fail(x, x->file.name, r, err);
    return give_name(x, err);
}

static int content(void *context, struct slice bytes, struct error *err)
{
    struct extraction *x = context;
    if (bytes.len == 0)
        return end_file(x, err);
    int r = check_room(x, x->file.name, bytes.len, err);
    if (r < 0)
        return r;
    r = write_all(x->file.fd, bytes.data, bytes.len);
    return r < 0 ? fail(x, x->file.name, r, err) : 0;
}

static int leave(void *context, UNUSED size_t depth, struct error *err)
{
    struct extraction *x = context;
    struct level *level = &x->levels[x->depth];
    int r = level->is_new ? set_mode_and_time(level) : 0;
    if (r < 0)
        return fail(x, "", r, err);
    level_close(level);
    x->depth--;
    return 0;
}

static int open_folder(const char *path, bool refuse_links)
{
    if (refuse_links)
        return open_without_links(path, O_PATH | O_DIRECTORY);
    int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

int walk_extract(int stream, const char *destination, bool refuse_links, const char *name, const struct walk_room *room,
                 struct error *err)
{
    AUTO_FREE char *parent = xstrdup(destination), *last = xstrdup(destination), *random = text_random_hex(8);
    /* The mask can be read only by setting it. */
    mode_t mask = umask(0);
    umask(mask);
    CLEANUP(extraction_free) struct extraction x = { .top = name, .mask = mask, .room = room, .file.fd = -1 };
    x.temporary = xasprintf(".kitbox-%s", random);
    const char *folder = destination;
    x.levels[0].fd = open_folder(folder, refuse_links);
    if (x.levels[0].fd < 0) {
        /* The destination is no folder yet, so it names the copy itself. With a final slash, that must be a folder. */
        folder = dirname(parent);
        x.top = basename(last);
        x.needs_folder = streq(strrchr(destination, '/'), "/");
        x.levels[0].fd = open_folder(folder, refuse_links);
    }
    if (x.levels[0].fd < 0)
        return error_code(err, x.levels[0].fd, "cannot open the folder %s", folder);
    x.levels[0].name = xstrdup(folder);
    return walk_receive(stream, &(struct walk_visitor){ enter, content, leave }, &x, err);
}
