/*
 * Paths are resolved in a tree in memory that mirrors the disk, with the layer's top as "/". The kernel is
 * only ever given a folder that this writer made and one new name in it, so no link can lead it elsewhere.
 * Folders get their owners, modes and times last: until then they stay writable and pass on no group.
 */
#include "image/writer.h"

#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/fs.h"

#define WHITEOUT_PREFIX ".wh."
#define RESERVED_PREFIX ".wh..wh." /* aufs kept its own bookkeeping under such names */
#define OPAQUE_NAME ".wh..wh..opq"

struct writer {
    int root;
    bool set_owners;
    struct tree tree;
    const struct node *open_node; /* archives list a folder's files together, so one descriptor is kept */
    int open_fd;
};

struct writer *writer_new(int root, bool set_owners)
{
    struct writer *writer = xmalloc(sizeof *writer);
    *writer = (struct writer){ .root = root, .set_owners = set_owners, .open_fd = -1 };
    tree_init(&writer->tree);
    return writer;
}

void writer_free(struct writer **writer)
{
    if (!*writer)
        return;
    close_fd(&(*writer)->open_fd);
    tree_free(&(*writer)->tree);
    free(take_ptr(writer));
}

/* The descriptor stays the writer's, and is good until the next call. */
static int open_folder(struct writer *writer, const struct node *folder, struct error *err)
{
    if (writer->open_node != folder) {
        close_fd(&writer->open_fd);
        writer->open_fd = open_in_root(writer->root, folder->parent ? folder->path : "/", O_RDONLY | O_DIRECTORY, 0);
        writer->open_node = folder;
    }
    return writer->open_fd < 0 ? error_code(err, writer->open_fd, "cannot open %s", folder->path) : writer->open_fd;
}

/* Adds a node in place of any other of that name. Returns the folder in which to create it on disk. */
static int claim(struct writer *writer, struct node *parent, const char *name, enum entry_kind kind, const char *target,
                 struct node **ret, struct error *err)
{
    int dir = open_folder(writer, parent, err);
    if (dir < 0)
        return dir;
    struct node *old = tree_child(parent, name);
    if (old) {
        int r = remove_tree_at(dir, name);
        if (r < 0)
            return error_code(err, r, "cannot replace it");
        tree_remove(old);
    }
    int r = tree_add(&writer->tree, parent, name, kind, target, ret, err);
    return r < 0 ? r : dir;
}

static int make_folder(struct writer *writer, struct node *parent, const char *name, struct node **ret,
                       struct error *err)
{
    struct node *folder = tree_child(parent, name);
    if (!folder || folder->kind != ENTRY_FOLDER) {
        /* Whatever had the name before has already done away with the lower layers' folder. */
        bool opaque = folder && folder->kind != ENTRY_DEVICE;
        int dir = claim(writer, parent, name, ENTRY_FOLDER, NULL, &folder, err);
        if (dir < 0)
            return dir;
        if (mkdirat(dir, name, 0700) < 0)
            return error_errno(err, "cannot create %s", folder->path);
        folder->flags = ENTRY_IMPLICIT | (opaque ? ENTRY_OPAQUE : 0);
        folder->attributes.mode = 0755;
    }
    *ret = folder;
    return 0;
}

struct walk {
    struct node *at;
    bool create; /* without it, a missing folder gives -ENOENT and no message */
    int links;
};

static int walk_folders(struct writer *writer, struct walk *walk, struct slice path, struct error *err)
{
    if (path.len > 0 && path.data[0] == '/')
        walk->at = writer->tree.top;
    int r = 0;
    for (struct slice part; r == 0 && slice_take_field(&path, '/', &part);) {
        if (slice_is(part, ".."))
            walk->at = walk->at->parent ?: walk->at;
        if (part.len == 0 || slice_is(part, ".") || slice_is(part, ".."))
            continue;

        AUTO_FREE char *name = slice_dup(part);
        struct node *child = tree_child(walk->at, name);
        if (!child || child->kind == ENTRY_WHITEOUT)
            r = walk->create ? make_folder(writer, walk->at, name, &walk->at, err) : -ENOENT;
        else if (child->kind == ENTRY_FOLDER)
            walk->at = child;
        else if (child->kind != ENTRY_SYMLINK)
            r = error_set(err, -ENOTDIR, "%s is not a folder", child->path);
        else if (++walk->links > LAYER_MAX_LINKS)
            r = error_set(err, -ELOOP, "the path passes the limit of %d symbolic links", LAYER_MAX_LINKS);
        else
            r = walk_folders(writer, walk, slice_of(child->target), err);
    }
    return r;
}

/* Finds the folder of `path`, which is clean and not the top. */
static int find_parent(struct writer *writer, const char *path, bool create, struct node **ret, struct error *err)
{
    struct walk walk = { .at = writer->tree.top, .create = create };
    int r = walk_folders(writer, &walk, (struct slice){ path, (size_t)(strrchr(path, '/') - path) }, err);
    *ret = walk.at;
    return r;
}

/* An allow list: overlayfs, virtiofsd and their like take orders from extended attributes. */
static bool may_keep_xattr(const char *name)
{
    static const char *const reserved[] = { "user.overlay.", "user.fuseoverlayfs.", "user.virtiofs.",
                                            "user.containers." };
    TABLE_EACH(prefix, reserved)
        if (after_prefix(name, *prefix))
            return false;
    return after_prefix(name, "user.") || streq(name, "security.capability");
}

static int set_xattrs(int fd, const struct layer_entry *entry, struct error *err)
{
    for (size_t i = 0; i < entry->xattr_count; i++) {
        const struct xattr *xattr = &entry->xattrs[i];
        if (may_keep_xattr(xattr->name) && fsetxattr(fd, xattr->name, xattr->value.data, xattr->value.len, 0) < 0 &&
            errno != ENOTSUP)
            return error_errno(err, "cannot set its attribute %s", xattr->name);
    }
    return 0;
}

static bool needs_owner(const struct writer *writer, const struct attributes *attributes)
{
    return writer->set_owners && (attributes->uid != 0 || attributes->gid != 0);
}

/* The owner comes first, because changing it clears the setuid bit and file capabilities. */
static int set_attributes(const struct writer *writer, int fd, const struct attributes *attributes, struct error *err)
{
    if ((needs_owner(writer, attributes) && fchown(fd, attributes->uid, attributes->gid) < 0) ||
        fchmod(fd, attributes->mode) < 0 ||
        futimens(fd, (const struct timespec[]){ attributes->mtime, attributes->mtime }) < 0)
        return error_errno(err, "cannot set its owner, mode and time");
    return 0;
}

static int add_folder(struct writer *writer, struct node *parent, const char *name, const struct layer_entry *entry,
                      struct error *err)
{
    struct node *folder;
    int r = make_folder(writer, parent, name, &folder, err);
    if (r < 0)
        return r;
    folder->flags &= (uint8_t)~ENTRY_IMPLICIT;
    folder->attributes = entry->attributes;
    if (entry->xattr_count == 0)
        return 0;
    int fd = open_folder(writer, folder, err);
    return fd < 0 ? fd : set_xattrs(fd, entry, err);
}

static int add_file(struct writer *writer, struct node *parent, const char *name, const struct layer_entry *entry,
                    struct error *err)
{
    struct node *node;
    int dir = claim(writer, parent, name, ENTRY_FILE, NULL, &node, err);
    if (dir < 0)
        return dir;
    node->attributes = entry->attributes;
    AUTO_CLOSE int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "cannot create it");
    int r = entry->write_content ? entry->write_content(entry->context, fd, err) : 0;
    if (r == 0)
        r = set_attributes(writer, fd, &entry->attributes, err);
    return r < 0 ? r : set_xattrs(fd, entry, err);
}

/* A symbolic link or a FIFO. */
static int add_special(struct writer *writer, struct node *parent, const char *name, const struct layer_entry *entry,
                       struct error *err)
{
    const struct attributes *attributes = &entry->attributes;
    bool is_link = entry->kind == ENTRY_SYMLINK;
    struct node *node;
    int dir = claim(writer, parent, name, entry->kind, is_link ? entry->target : NULL, &node, err);
    if (dir < 0)
        return dir;
    node->attributes = *attributes;
    if ((is_link ? symlinkat(entry->target, dir, name) : mkfifoat(dir, name, 0600)) < 0)
        return error_errno(err, "cannot create it");
    if ((needs_owner(writer, attributes) &&
         fchownat(dir, name, attributes->uid, attributes->gid, AT_SYMLINK_NOFOLLOW) < 0) ||
        (!is_link && fchmodat(dir, name, attributes->mode, 0) < 0) ||
        utimensat(dir, name, (const struct timespec[]){ attributes->mtime, attributes->mtime }, AT_SYMLINK_NOFOLLOW) <
            0)
        return error_errno(err, "cannot set its owner, mode and time");
    return 0;
}

/* A device is only remembered, for hard links to it. The other two kinds hide what lies below. */
static int add_marker(struct writer *writer, struct node *parent, const char *name, enum entry_kind kind,
                      const char *target, struct error *err)
{
    struct node *node;
    int dir = claim(writer, parent, name, kind, target, &node, err);
    if (dir >= 0 && kind != ENTRY_DEVICE && mknodat(dir, name, S_IFCHR, 0) < 0)
        return error_errno(
            err, "cannot create a whiteout (this needs Linux 5.8, and a data folder that is not on overlayfs)");
    return MIN(dir, 0);
}

/* A whiteout speaks only of lower layers: what this layer has under that name stays. */
static int add_whiteout(struct writer *writer, struct node *parent, const char *name, struct error *err)
{
    if (streq(name, "") || streq(name, ".") || streq(name, ".."))
        return error_set(err, -EINVAL, "the whiteout names nothing");
    struct node *own = tree_child(parent, name);
    if (!own || own->kind == ENTRY_DEVICE)
        return add_marker(writer, parent, name, ENTRY_WHITEOUT, NULL, err);
    if (own->kind == ENTRY_FOLDER)
        own->flags |= ENTRY_OPAQUE;
    return 0;
}

static int link_from(int source_root, const char *source, int dir, const char *name, struct error *err)
{
    const char *slash = strrchr(source, '/');
    AUTO_FREE char *folder = xstrndup(source, slash ? (size_t)(slash - source) + 1 : 0);
    AUTO_CLOSE int from = open_in_root(source_root, folder, O_PATH | O_DIRECTORY, 0);
    if (!slash || from < 0 || linkat(from, slash + 1, dir, name, 0) < 0)
        return error_errno(err, "cannot link it to %s", source);
    return 0;
}

static int add_hard_link(struct writer *writer, struct node *parent, const char *name, const char *spelled,
                         struct error *err)
{
    AUTO_FREE char *path = NULL;
    int r = tree_clean_path(spelled, &path, err);
    if (r < 0)
        return error_wrap(err, r, "its target %.200s", spelled);
    struct node *folder;
    const struct node *target = writer->tree.top;
    if (*path) {
        r = find_parent(writer, path, false, &folder, err);
        if (r < 0 && r != -ENOENT)
            return r;
        target = r == 0 ? tree_child(folder, strrchr(path, '/') + 1) : NULL;
    }
    if (!target)
        return add_marker(writer, parent, name, ENTRY_HARD_LINK, path, err);
    if (target->kind == ENTRY_FOLDER || target->kind == ENTRY_WHITEOUT)
        return error_set(err, -EINVAL, "its target %.200s is not a file", spelled);
    if (target == tree_child(parent, name))
        return 0;

    /* Copied, because the new name may replace a folder that holds the target. */
    AUTO_FREE char *source = xstrdup(target->path);
    AUTO_FREE char *onward = target->target ? xstrdup(target->target) : NULL;
    if (target->kind == ENTRY_DEVICE || target->kind == ENTRY_HARD_LINK)
        return add_marker(writer, parent, name, target->kind, onward, err);
    struct attributes attributes = target->attributes;
    struct node *node;
    int dir = claim(writer, parent, name, target->kind, onward, &node, err);
    if (dir < 0)
        return dir;
    node->attributes = attributes;
    return link_from(writer->root, source, dir, name, err);
}

static int add_entry(struct writer *writer, const struct layer_entry *entry, struct error *err)
{
    AUTO_FREE char *path = NULL;
    int r = tree_clean_path(entry->path, &path, err);
    if (r < 0)
        return r;
    if (*path == '\0')
        return entry->kind == ENTRY_FOLDER ? 0 : error_set(err, -EINVAL, "the top of a layer must be a folder");
    const char *name = strrchr(path, '/') + 1, *reserved = strstr(path, "/" RESERVED_PREFIX);
    if (reserved && !streq(reserved, "/" OPAQUE_NAME))
        return 0;

    struct node *parent;
    r = find_parent(writer, path, true, &parent, err);
    if (r < 0)
        return r;
    if (reserved) {
        parent->flags |= ENTRY_OPAQUE;
        return 0;
    }
    const char *deleted = after_prefix(name, WHITEOUT_PREFIX);
    if (deleted)
        return add_whiteout(writer, parent, deleted, err);

    switch (entry->kind) {
    case ENTRY_FOLDER:
        return add_folder(writer, parent, name, entry, err);
    case ENTRY_FILE:
        return add_file(writer, parent, name, entry, err);
    case ENTRY_SYMLINK:
    case ENTRY_FIFO:
        return add_special(writer, parent, name, entry, err);
    case ENTRY_HARD_LINK:
        return add_hard_link(writer, parent, name, entry->target, err);
    default:
        return add_marker(writer, parent, name, ENTRY_DEVICE, NULL, err);
    }
}

int writer_add(struct writer *writer, const struct layer_entry *entry, struct error *err)
{
    int r = add_entry(writer, entry, err);
    return r < 0 ? error_wrap(err, r, "entry \"%.200s\"", entry->path) : 0;
}

int writer_link_from(struct writer *writer, const char *path, int source_root, const char *source, struct error *err)
{
    if (path[0] != '/')
        return error_set(err, -EINVAL, "%s is not a path in a layer", path);
    const char *name = strrchr(path, '/') + 1;
    struct node *parent, *node;
    int r = find_parent(writer, path, true, &parent, err);
    int dir = r < 0 ? r : claim(writer, parent, name, ENTRY_FILE, NULL, &node, err);
    r = dir < 0 ? dir : link_from(source_root, source, dir, name, err);
    return r < 0 ? error_wrap(err, r, "%s", path) : 0;
}

struct finishing {
    struct writer *writer;
    struct error *err;
};

static int finish_folder(void *context, const struct node *folder)
{
    struct writer *writer = ((struct finishing *)context)->writer;
    struct error *err = ((struct finishing *)context)->err;
    int fd = open_folder(writer, folder, err);
    if (fd < 0)
        return fd;
    if ((folder->flags & ENTRY_OPAQUE) && fsetxattr(fd, "user.overlay.opaque", "y", 1, 0) < 0)
        return error_errno(err, "cannot mark %s as opaque (the data folder's file system needs extended attributes)",
                           folder->path);
    if (!folder->parent && writer->set_owners && fchown(fd, 0, 0) < 0)
        return error_errno(err, "cannot set the owner of the layer");
    int r = set_attributes(writer, fd, &folder->attributes, err);
    return r < 0 ? error_wrap(err, r, "%s/", folder->path) : 0;
}

int writer_finish(struct writer *writer, struct buf *inventory, struct error *err)
{
    int r = tree_visit_folders(&writer->tree, finish_folder, &(struct finishing){ writer, err });
    if (r == 0)
        tree_write_inventory(&writer->tree, inventory);
    return r;
}
