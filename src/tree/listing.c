#include "tree/listing.h"

#include <endian.h>
#include <limits.h>

#include "base/alloc.h"
#include "tree/objects.h"

#define TOP_NAME "top"

struct __attribute__((packed)) entry {
    uint8_t kind, omitted;
    uint32_t mode, uid, gid;
    uint64_t size;
    union {
        struct hash hash;
        struct __attribute__((packed)) {
            uint64_t mtime_ns, inode;
        };
    };
};

static void add_entry(struct buf *listing, const struct node *node, const char *name)
{
    struct entry entry = { .kind = node->kind,
                           .omitted = node->omitted,
                           .mode = htole32(node->mode),
                           .uid = htole32(node->uid),
                           .gid = htole32(node->gid) };
    if (!node->omitted)
        entry.hash = node->hash;
    if (node->kind != NODE_FOLDER)
        entry.size = htole64(node->size);
    if (node->kind != NODE_FOLDER && node->omitted)
        entry.mtime_ns = htole64((uint64_t)node->mtime_ns);
    if (node->omitted)
        entry.inode = htole64(node->inode);
    buf_add(listing, &entry, sizeof entry);
    buf_add(listing, name, strlen(name) + 1);
}

static int seal(int objects, struct node *node)
{
    if (node->kind != NODE_FOLDER || node->omitted || node->has_hash)
        return 0;
    AUTO_BUF struct buf listing = { 0 };
    NODE_EACH(child, node)
    {
        int r = seal(objects, child);
        if (r < 0)
            return r;
        add_entry(&listing, child, child->name);
    }
    int r = object_put(objects, buf_slice(&listing), &node->hash);
    node->has_hash = r == 0;
    return r;
}

int tree_seal(int objects, const struct node *top, struct hash *ret)
{
    /* A hash only says again what the node holds, so filling it in changes no tree. */
    int r = seal(objects, (struct node *)top);
    if (r < 0)
        return r;
    AUTO_BUF struct buf listing = { 0 };
    add_entry(&listing, top, TOP_NAME);
    return object_put(objects, buf_slice(&listing), ret);
}

bool listing_name_is_sound(struct slice name)
{
    return name.len > 0 && name.len < PATH_MAX && !memchr(name.data, '/', name.len) && !slice_is(name, ".") &&
           !slice_is(name, "..");
}

static bool take_entry(struct slice *in, struct node *ret)
{
    struct slice fixed, name;
    if (!slice_take(in, sizeof(struct entry), &fixed) || !memchr(in->data, '\0', in->len))
        return false;
    if (!slice_take_field(in, '\0', &name) || !listing_name_is_sound(name))
        return false;
    struct entry entry;
    memcpy(&entry, fixed.data, sizeof entry);
    if (entry.kind < NODE_FILE || entry.kind > NODE_FOLDER || entry.omitted >= OMITTED_END)
        return false;
    *ret = (struct node){ .name = name.data,
                          .mode = le32toh(entry.mode) & 07777,
                          .kind = entry.kind,
                          .omitted = entry.omitted,
                          .uid = le32toh(entry.uid),
                          .gid = le32toh(entry.gid),
                          .size = le64toh(entry.size),
                          .hash = entry.hash,
                          .has_hash = !entry.omitted,
                          .inode = entry.omitted ? le64toh(entry.inode) : 0,
                          .mtime_ns = entry.omitted ? (int64_t)le64toh(entry.mtime_ns) : 0 };
    return true;
}

bool listing_parse(struct slice bytes, struct node *folder)
{
    AUTO_FREE struct node *children = xcalloc(bytes.len / sizeof(struct entry) + 1, sizeof *children);
    uint32_t count = 0;
    for (; bytes.len > 0; count++) {
        if (!take_entry(&bytes, &children[count]))
            return false;
        if (count > 0 && strcmp(children[count - 1].name, children[count].name) >= 0)
            return false;
    }
    folder->children = take_ptr(&children);
    folder->child_count = count;
    return true;
}

static int read_children(int objects, struct node *folder)
{
    AUTO_BUF struct buf listing = { 0 };
    int r = object_read(objects, &folder->hash, LISTING_MAX_BYTES, &listing);
    if (r < 0)
        return r;
    if (!listing_parse((struct slice){ tree_keep_text(buf_slice(&listing)), listing.len }, folder))
        return -EBADMSG;
    AUTO_FREE struct node *parsed = folder->children;
    folder->children = tree_alloc(folder->child_count, sizeof *parsed);
    memcpy(folder->children, parsed, folder->child_count * sizeof *parsed);
    return 0;
}

static int load(int objects, struct node *node, const struct node *like, int depth)
{
    if (node->kind != NODE_FOLDER || node->omitted)
        return 0;
    if (node_is_folder(like) && like->has_hash && hash_equal(&like->hash, &node->hash)) {
        node->children = like->children;
        node->child_count = like->child_count;
        return 0;
    }
    int r = depth > TREE_MAX_DEPTH ? -EBADMSG : read_children(objects, node);
    for (size_t i = 0; r == 0 && i < node->child_count; i++)
        r = load(objects, &node->children[i], node_child(like, node->children[i].name), depth + 1);
    return r;
}

int tree_load(int objects, const struct hash *name, const struct node *like, const struct node **ret)
{
    struct node outer = { .hash = *name };
    int r = read_children(objects, &outer);
    if (r < 0)
        return r;
    if (outer.child_count != 1 || outer.children->kind != NODE_FOLDER)
        return -EBADMSG;
    outer.children->name = "";
    r = load(objects, outer.children, like, 0);
    if (r == 0)
        *ret = outer.children;
    return r;
}
