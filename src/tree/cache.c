/* The file is a header, all nodes breadth first, and their names. It is read into memory and used where it lies. */
#include "tree/cache.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "tree/listing.h"
#include "tree/objects.h"

#define MAGIC "kitbox scan 1"

struct header {
    char magic[16];
    char boot[40];
    uint64_t node_bytes; /* which differs where pointers do */
    uint64_t count;
    struct hash name;
};

static bool read_header(int file, struct header *ret)
{
    return read_exact(file, ret, sizeof *ret) == 0 && memcmp(ret->magic, MAGIC, sizeof MAGIC) == 0 &&
           ret->node_bytes == sizeof(struct node);
}

bool cache_read_name(int store, const char *file, struct hash *ret)
{
    AUTO_CLOSE int fd = openat(store, file, O_RDONLY | O_CLOEXEC);
    struct header header;
    if (fd < 0 || !read_header(fd, &header))
        return false;
    *ret = header.name;
    return true;
}

static bool link_nodes(struct node *nodes, size_t count, struct slice names)
{
    size_t next = 1;
    for (size_t i = 0; i < count; i++) {
        struct node *node = &nodes[i];
        struct slice name;
        if (!slice_take_field(&names, '\0', &name) || (i > 0 && !listing_name_is_sound(name)))
            return false;
        if (i >= next || node->child_count > count - next || node->kind < NODE_FILE || node->kind > NODE_FOLDER)
            return false;
        node->name = name.data;
        node->children = nodes + next;
        next += node->child_count;
    }
    return next == count;
}

static void check_objects(struct node *nodes, size_t count, int objects)
{
    for (struct node *node = nodes; node < nodes + count; node++)
        if (node->has_hash && (node->kind == NODE_FOLDER || !object_is_whole(objects, &node->hash, node->size)))
            node->has_hash = false;
}

static struct node *read_nodes(int file, int objects, const char *boot)
{
    struct header header;
    struct stat st;
    if (fstat(file, &st) < 0 || !read_header(file, &header))
        return NULL;
    size_t bytes = (size_t)st.st_size - sizeof header;
    if (header.count == 0 || header.count > bytes / sizeof(struct node))
        return NULL;
    struct node *nodes = tree_alloc(bytes + 1, 1);
    struct slice names = { (const char *)(nodes + header.count), bytes - header.count * sizeof *nodes };
    if (read_exact(file, nodes, bytes) < 0 || !link_nodes(nodes, header.count, names))
        return NULL;
    if (strncmp(header.boot, boot, sizeof header.boot) != 0)
        check_objects(nodes, header.count, objects);
    return nodes;
}

struct node *cache_load(int store, const char *file, int objects, const char *boot)
{
    AUTO_CLOSE int fd = openat(store, file, O_RDONLY | O_CLOEXEC);
    struct node *top = fd < 0 ? NULL : read_nodes(fd, objects, boot);
    if (top)
        return top;
    top = tree_alloc(1, sizeof *top);
    *top = (struct node){ .name = "", .kind = NODE_FOLDER };
    return top;
}

/* Returns the number of nodes. */
static uint64_t write_nodes(FILE *out, const struct node *top)
{
    AUTO_BUF struct buf queue = { 0 }, names = { 0 };
    const struct node above = { .children = (struct node *)top, .child_count = 1 }, *folder = &above;
    buf_add(&queue, (const void *)&folder, sizeof(const struct node *));
    uint64_t count = 0;
    for (size_t at = 0; at < queue.len; at += sizeof(const struct node *)) {
        memcpy((void *)&folder, queue.data + at, sizeof(const struct node *));
        count += fwrite(folder->children, sizeof *folder->children, folder->child_count, out);
        NODE_EACH(child, folder)
        {
            buf_add(&names, child->name, strlen(child->name) + 1);
            if (child->child_count > 0)
                buf_add(&queue, (const void *)&child, sizeof(const struct node *));
        }
    }
    fwrite(buf_str(&names), 1, names.len, out);
    return count;
}

static int write_cache(int file, const struct node *top, struct header header)
{
    FILE *out = fdopen(file, "w");
    if (!out) {
        close(file);
        return -ENOMEM;
    }
    char room[256 << 10];
    setvbuf(out, room, _IOFBF, sizeof room);
    fseek(out, sizeof header, SEEK_SET);
    header.count = write_nodes(out, top);
    /* The header comes last, so a file that was cut short has none. */
    bool is_whole = fflush(out) == 0 && !ferror(out) && pwrite(file, &header, sizeof header, 0) == sizeof header;
    int r = is_whole ? 0 : negative_errno();
    fclose(out);
    return r;
}

int cache_save(int store, const char *file, const struct node *top, const struct hash *name, const char *boot)
{
    struct header header = { .magic = MAGIC, .node_bytes = sizeof *top, .name = *name };
    snprintf(header.boot, sizeof header.boot, "%s", boot);
    AUTO_FREE char *next = xasprintf("%s.next", file);
    int fd = openat(store, next, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int r = fd < 0 ? negative_errno() : write_cache(fd, top, header);
    /* ext4 writes out a file that is renamed over another, which takes longer than the scan. */
    if (r == 0 && renameat2(store, next, store, file, RENAME_EXCHANGE) < 0 && renameat(store, next, store, file) < 0)
        r = negative_errno();
    unlinkat(store, next, 0);
    return r;
}
