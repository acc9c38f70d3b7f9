#include <libgen.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "wire/walk.h"

struct level {
    int dir;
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

    /* A file or link gets its name last: nothing is written through an old link, and a failure loses nothing. */
    char *temporary;
    struct level file;
};

static void level_close(struct level *level)
{
    close_fd(&level->dir);
    free(take_ptr(&level->name));
}

static void extraction_free(struct extraction *x)
{
    if (x->file.name)
        unlinkat(x->levels[x->depth].dir, x->temporary, 0);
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
    int r = x->room ? x->room->check(x->room->context, x->levels[x->depth].dir, bytes, err) : 0;
    return r < 0 ? error_wrap(err, r, "cannot write %s in %s", name, x->levels[x->depth].name) : 0;
}

static int finish(const struct level *level)
{
    const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, { .tv_sec = (time_t)level->mtime } };
    return fchmod(level->dir, level->mode) < 0 || futimens(level->dir, times) < 0 ? negative_errno() : 0;
}

static int give_name(struct extraction *x, struct error *err)
{
    int dir = x->levels[x->depth].dir;
    if (renameat(dir, x->temporary, dir, x->file.name) < 0)
        return fail(x, x->file.name, negative_errno(), err);
    level_close(&x->file);
    return 0;
}

static int enter(void *context, const struct walk_entry *entry, size_t depth, struct error *err)
{
    struct extraction *x = context;
    const char *name = depth == 0 ? x->top : entry->name;
    int dir = x->levels[depth].dir;
    struct level level = { .dir = -1, .mode = entry->mode & 0777 & ~x->mask, .mtime = entry->mtime };
    int r = check_room(x, name, S_ISREG(entry->mode) ? entry->size : 0, err);
    if (r < 0)
        return r;
    if (S_ISDIR(entry->mode)) {
        level.is_new = mkdirat(dir, name, 0700) == 0;
        if (level.is_new || errno == EEXIST)
            level.dir = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (level.dir < 0)
            return fail(x, name, negative_errno(), err);
        level.name = xstrdup(name);
        x->levels[++x->depth] = level;
        return 0;
    }
    if (depth == 0 && x->needs_folder)
        return fail(x, name, -ENOTDIR, err);
    if (!S_ISLNK(entry->mode) && (!S_ISREG(entry->mode) || *entry->target)) {
        if (depth == 0)
            return error_set(err, -EINVAL, "only files, folders and symbolic links can be copied");
        notice("skipped %s, which is no file, folder or symbolic link", name);
        return 0;
    }

    r = S_ISLNK(entry->mode) ? symlinkat(entry->target, dir, x->temporary)
                             : (level.dir = openat(dir, x->temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (r < 0)
        return fail(x, name, negative_errno(), err);
    level.name = xstrdup(name);
    x->file = level;
    return S_ISLNK(entry->mode) ? give_name(x, err) : 0;
}

static int content(void *context, struct slice bytes, struct error *err)
{
    struct extraction *x = context;
    int r = bytes.len > 0 ? check_room(x, x->file.name, bytes.len, err) : 0;
    if (r < 0)
        return r;
    r = bytes.len > 0 ? write_all(x->file.dir, bytes.data, bytes.len) : finish(&x->file);
    if (r < 0)
        return fail(x, x->file.name, r, err);
    return bytes.len > 0 ? 0 : give_name(x, err);
}

static int leave(void *context, UNUSED size_t depth, struct error *err)
{
    struct extraction *x = context;
    struct level *level = &x->levels[x->depth];
    int r = level->is_new ? finish(level) : 0;
    if (r < 0)
        return fail(x, "", r, err);
    level_close(level);
    x->depth--;
    return 0;
}

static int open_folder(const char *path, bool is_real)
{
    int fd = is_real ? open_without_links(path, O_PATH | O_DIRECTORY) : open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 && !is_real ? negative_errno() : fd;
}

int walk_extract(int stream, const char *destination, bool is_real, const char *name, const struct walk_room *room,
                 struct error *err)
{
    AUTO_FREE char *parent = xstrdup(destination), *last = xstrdup(destination), *random = text_random_hex(8);
    CLEANUP(extraction_free) struct extraction x = { .top = name, .mask = umask(0), .room = room, .file.dir = -1 };
    umask(x.mask);
    x.temporary = xasprintf(".kitbox-%s", random);
    const char *folder = destination;
    x.levels[0].dir = open_folder(folder, is_real);
    if (x.levels[0].dir < 0) {
        folder = dirname(parent);
        x.top = basename(last);
        x.needs_folder = streq(strrchr(destination, '/'), "/");
        x.levels[0].dir = open_folder(folder, is_real);
    }
    if (x.levels[0].dir < 0)
        return error_code(err, x.levels[0].dir, "cannot open the folder %s", folder);
    x.levels[0].name = xstrdup(folder);
    return walk_receive(stream, &(struct walk_visitor){ enter, content, leave }, &x, err);
}
