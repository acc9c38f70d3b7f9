#include "guard/helper/layers.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "guard/client.h"

/* No file of the sandbox's can look like this, since sticky bits are dropped. */
#define WHITEOUT_MODE (S_IFIFO | S_ISVTX)

static struct {
    size_t source_len; /* 0 for "/" */
    int roots[LAYER_BASES + 1];
    int work;
    json_t *anchors; /* {path: descriptor} */
} layers;

static int open_folder(int root, const char *relative)
{
    int fd = open_beneath(root, *relative ? relative : ".", O_PATH | O_DIRECTORY);
    /* A file or a link lies where a folder was. */
    return fd == -ENOTDIR || fd == -ELOOP ? -ENOENT : fd;
}

static const char *below(const char *path, size_t len)
{
    return path + len + (path[len] == '/');
}

int layers_open(const char *source, int backing, int store, const struct strv *anchors)
{
    layers.source_len = streq(source, "/") ? 0 : strlen(source);
    layers.roots[LAYER_HOST] = backing;
    layers.roots[LAYER_STORE] = make_dirs_in_root(store, GUARD_COPIES_FOLDER, 0755);
    layers.roots[LAYER_BASES] = make_dirs_in_root(store, "bases", 0755);
    layers.work = make_dirs_in_root(store, "work", 0755);
    close(store);
    int r = MIN(layers.work, MIN(layers.roots[LAYER_STORE], layers.roots[LAYER_BASES]));
    if (r < 0)
        return r;
    layers.anchors = json_object();
    STRV_EACH(path, anchors) {
        if (!path_is_within(path, source))
            continue;
        int fd = open_folder(backing, below(path, layers.source_len));
        if (fd >= 0)
            json_object_set_new_nocheck(layers.anchors, path, json_integer(fd));
        else if (fd != -ENOENT && fd != -EACCES)
            return fd;
    }
    return 0;
}

/* Returns the descriptor from which `path` is reached, and sets the rest of the way. */
static int find_start(enum layer layer, const char *path, const char **ret_rest)
{
    if (layer == LAYER_HOST && json_object_size(layers.anchors) > 0) {
        AUTO_FREE char *prefix = xstrdup(path);
        for (size_t len = strlen(prefix); len > layers.source_len; len = (size_t)(strrchr(prefix, '/') - prefix)) {
            prefix[len] = '\0';
            const json_t *anchor = json_object_get(layers.anchors, prefix);
            *ret_rest = below(path, len);
            if (anchor)
                return (int)json_integer_value(anchor);
        }
    }
    *ret_rest = below(path, layers.source_len);
    return layers.roots[layer];
}

void place_close(struct place *place)
{
    close_fd(&place->folder);
}

static int find_place(enum layer layer, const char *path, bool make, struct place *ret)
{
    const char *rest;
    int start = find_start(layer, path, &rest);
    const char *slash = strrchr(rest, '/');
    AUTO_FREE char *above = xstrndup(rest, slash ? (size_t)(slash - rest) : 0);
    ret->name = slash ? slash + 1 : *rest ? rest : ".";
    ret->folder = open_folder(start, above);
    if (ret->folder != -ENOENT || !make)
        return MIN(ret->folder, 0);

    AUTO_FREE char *parent = parent_of(path);
    AUTO_PLACE(outer);
    int r = find_place(layer, parent, true, &outer);
    if (r < 0)
        return r;
    /* The host may have made a folder where the sandbox once had a file or a whiteout. */
    unlinkat(outer.folder, outer.name, 0);
    if (mkdirat(outer.folder, outer.name, 0755) < 0 && errno != EEXIST)
        return negative_errno();
    return find_place(layer, path, false, ret);
}

int place_open(enum layer layer, const char *path, struct place *ret)
{
    return find_place(layer, path, false, ret);
}

int place_make(enum layer layer, const char *path, struct place *ret)
{
    return find_place(layer, path, layer != LAYER_HOST, ret);
}

int layer_stat(enum layer layer, const char *path, struct stat *ret)
{
    AUTO_PLACE(place);
    int r = place_open(layer, path, &place);
    if (r < 0)
        return r;
    return fstatat(place.folder, place.name, ret, AT_SYMLINK_NOFOLLOW) < 0 ? negative_errno() : 0;
}

int layer_open(enum layer layer, const char *path, int flags, mode_t mode)
{
    AUTO_PLACE(place);
    int r = find_place(layer, path, layer != LAYER_HOST && (flags & O_CREAT), &place);
    if (r < 0)
        return r;
    AUTO_CLOSE int fd = openat(place.folder, place.name, flags | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC, mode);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return negative_errno();
    return S_ISREG(st.st_mode) || (flags & (O_PATH | O_DIRECTORY)) ? take_fd(&fd) : -EINVAL;
}

int read_whole(int fd, size_t limit, struct buf *out)
{
    struct stat st;
    if (fstat(fd, &st) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return negative_errno();
    if ((uint64_t)st.st_size > limit)
        return -EFBIG;
    buf_reserve(out, (size_t)st.st_size);
    return read_all(fd, limit, out);
}

int layer_read(enum layer layer, const char *path, size_t limit, struct buf *out)
{
    AUTO_CLOSE int fd = layer_open(layer, path, O_RDONLY, 0);
    return fd < 0 ? fd : read_whole(fd, limit, out);
}

int copy_whole(int from, int to)
{
    /* The guard serves nothing else meanwhile, and a file with holes may seem to be of any size. */
    enum {
        MAX_COPY_BYTES = 1 << 30
    };
    static char piece[1 << 16];
    struct stat st;
    if (fstat(from, &st) < 0)
        return negative_errno();
    if (st.st_size > MAX_COPY_BYTES)
        return -EFBIG;
    ssize_t n;
    for (off_t at = 0; (n = pread(from, piece, sizeof piece, at)) > 0; at += n) {
        int r = write_all(to, piece, (size_t)n);
        if (r < 0)
            return r;
    }
    return n < 0 || futimens(to, (struct timespec[]){ st.st_atim, st.st_mtim }) < 0 ? negative_errno() : 0;
}

int store_new_file(mode_t mode)
{
    int fd = openat(layers.work, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode & 0777);
    return fd < 0 ? negative_errno() : fd;
}

static int move_into_place(const char *temporary, enum layer layer, const char *path)
{
    AUTO_PLACE(place);
    int r = place_make(layer, path, &place);
    if (r == 0 && renameat(layers.work, temporary, place.folder, place.name) < 0)
        r = negative_errno();
    /* A folder that the host no longer has is still here if it held copies. */
    if (r == -EISDIR && remove_tree_at(place.folder, place.name) == 0)
        r = renameat(layers.work, temporary, place.folder, place.name) < 0 ? negative_errno() : 0;
    if (r < 0)
        unlinkat(layers.work, temporary, 0);
    return r;
}

int store_install(enum layer layer, const char *path, int file)
{
    AUTO_FREE char *temporary = text_random_hex(8);
    if (linkat(AT_FDCWD, OWN_FD_PATH(file), layers.work, temporary, AT_SYMLINK_FOLLOW) < 0)
        return negative_errno();
    return move_into_place(temporary, layer, path);
}

int store_write(enum layer layer, const char *path, struct slice contents, mode_t mode)
{
    AUTO_CLOSE int file = store_new_file(mode);
    if (file < 0)
        return file;
    int r = write_all(file, contents.data, contents.len);
    return r < 0 ? r : store_install(layer, path, file);
}

int store_forget(const char *path)
{
    for (enum layer layer = LAYER_STORE; layer <= LAYER_BASES; layer++) {
        AUTO_PLACE(place);
        int r = place_open(layer, path, &place);
        if (r == 0)
            r = remove_tree_at(place.folder, place.name);
        if (r < 0 && r != -ENOENT)
            return r;
    }
    return 0;
}

int store_white_out(const char *path)
{
    AUTO_FREE char *temporary = text_random_hex(8);
    if (mknodat(layers.work, temporary, WHITEOUT_MODE, 0) < 0)
        return negative_errno();
    return move_into_place(temporary, LAYER_STORE, path);
}

bool is_whiteout(const struct stat *st)
{
    return st->st_mode == WHITEOUT_MODE;
}

bool is_unchanged(const struct stat *a, const struct stat *b)
{
    return a->st_ino == b->st_ino && a->st_dev == b->st_dev && a->st_size == b->st_size &&
           memcmp(&a->st_mtim, &b->st_mtim, sizeof a->st_mtim) == 0 &&
           memcmp(&a->st_ctim, &b->st_ctim, sizeof a->st_ctim) == 0;
}

char *parent_of(const char *path)
{
    return xstrndup(path, (size_t)MAX(strrchr(path, '/') - path, 1));
}
