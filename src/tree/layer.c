#include "tree/layer.h"

#include <limits.h>
#include <sys/xattr.h>

#include "base/fs.h"
#include "tree/objects.h"
#include "tree/scan.h"

struct filling {
    int objects;
    struct buf path;
    uint8_t *used; /* a bit for each object's hash, so that two names of the layer are never one file */
};

enum {
    USED_BITS = 1 << 26
};

/* Two hashes may share a bit, which only costs a copy. */
static bool is_first_use(struct filling *filling, const struct hash *hash)
{
    uint32_t number;
    memcpy(&number, hash, sizeof number);
    number %= USED_BITS;
    uint8_t *byte = filling->used + number / 8, bit = (uint8_t)(1U << number % 8);
    bool is_first = !(*byte & bit);
    *byte |= bit;
    return is_first;
}

static void time_of(const struct node *node, struct timespec times[2])
{
    int64_t seconds = node->mtime_ns / 1000000000 - (node->mtime_ns % 1000000000 < 0);
    struct timespec time = { seconds, node->mtime_ns - seconds * 1000000000 };
    times[0] = time;
    times[1] = time;
}

/* An object has the mode and time of the first file that had its contents, and usually that is this one. */
static bool link_object(struct filling *filling, int dir, const struct node *node)
{
    struct object_name name = object_name_of(&node->hash);
    struct stat st;
    struct node object = { 0 };
    if (fstatat(filling->objects, name.text, &st, 0) < 0)
        return false;
    node_note_stat(&object, &st);
    return object.mode == node->mode && object.mtime_ns == node->mtime_ns && object.size == node->size &&
           is_first_use(filling, &node->hash) && linkat(filling->objects, name.text, dir, node->name, 0) == 0;
}

static int add_file(struct filling *filling, int dir, struct node *node)
{
    if (link_object(filling, dir, node))
        return 0;
    AUTO_CLOSE int file = openat(dir, node->name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, node->mode);
    if (file < 0)
        return negative_errno();
    int r = object_copy_out(filling->objects, &node->hash, file);
    struct timespec times[2];
    time_of(node, times);
    return r == 0 && futimens(file, times) < 0 ? negative_errno() : r;
}

static int add_link(const struct filling *filling, int dir, const struct node *node)
{
    AUTO_BUF struct buf target = { 0 };
    int r = object_read(filling->objects, &node->hash, PATH_MAX, &target);
    if (r < 0)
        return r;
    struct timespec times[2];
    time_of(node, times);
    if (symlinkat(buf_str(&target), dir, node->name) < 0 || utimensat(dir, node->name, times, AT_SYMLINK_NOFOLLOW) < 0)
        return negative_errno();
    return 0;
}

static int add_leaf(struct filling *filling, int dir, struct node *node)
{
    int r = node->kind == NODE_LINK ? add_link(filling, dir, node) : add_file(filling, dir, node);
    struct stat st;
    if (r == 0 && fstatat(dir, node->name, &st, AT_SYMLINK_NOFOLLOW) == 0)
        node_note_stat(node, &st);
    return r;
}

static int add_folder(struct filling *filling, int dir, struct node *node);

/* Returns 1 if something in the folder is left out. After a failure the path is that of the culprit. */
static int add_children(struct filling *filling, int folder, struct node *node)
{
    int has_omission = 0;
    NODE_EACH(child, node)
    {
        size_t above = path_enter(&filling->path, child->name);
        int r = 1;
        if (!child->omitted)
            r = child->kind == NODE_FOLDER ? add_folder(filling, folder, child) : add_leaf(filling, folder, child);
        if (r < 0)
            return r;
        has_omission |= r;
        path_leave(&filling->path, above);
    }
    return has_omission;
}

static int add_folder(struct filling *filling, int dir, struct node *node)
{
    if (mkdirat(dir, node->name, 0700) < 0)
        return negative_errno();
    AUTO_CLOSE int folder = open_below(dir, node->name, O_RDONLY | O_DIRECTORY);
    int has_omission = folder < 0 ? folder : add_children(filling, folder, node);
    if (has_omission < 0)
        return has_omission;
    if (!has_omission && fsetxattr(folder, "user.overlay.opaque", "y", 1, 0) < 0)
        return negative_errno();
    struct timespec times[2];
    time_of(node, times);
    return fchmod(folder, node->mode) < 0 || futimens(folder, times) < 0 ? negative_errno() : has_omission;
}

/* Only root comes across such a file: it is another user's, and the folder's owner may not read it. */
static bool is_closed_to_owner(const struct node *node)
{
    unsigned needed = node->kind == NODE_FOLDER ? S_IROTH | S_IXOTH : S_IROTH;
    unsigned granted = node->gid == 0 ? node->mode >> 3 : node->mode;
    return node->uid != 0 && (granted & needed) != needed;
}

void layer_drop_privileges(struct node *top)
{
    if (is_closed_to_owner(top)) {
        top->omitted = OMITTED_UNREADABLE;
        top->child_count = 0;
        top->has_hash = false;
    }
    top->uid = top->gid = 0;
    if (top->kind == NODE_FOLDER)
        top->has_hash = false;
    else
        top->mode &= (uint16_t) ~(S_ISUID | S_ISGID);
    NODE_EACH(child, top)
    layer_drop_privileges(child);
}

int layer_fill(int layer, int objects, struct node *top, bool *ret_needs_host, struct error *err)
{
    struct filling filling = { .objects = objects, .used = tree_alloc(USED_BITS / 8, 1) };
    int r = add_children(&filling, layer, top);
    if (r < 0)
        error_format(err, false, -r, "cannot make the private copy of %s", buf_str(&filling.path));
    buf_free(&filling.path);
    *ret_needs_host = r > 0;
    return MIN(r, 0);
}
