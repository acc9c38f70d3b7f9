#include "guard/helper/nodes.h"

#include <search.h>

#include "base/alloc.h"
#include "guard/helper/layers.h"

enum {
    ROOT_ID = 1, /* as FUSE has it. Any other id is the node's address */
    FIRST_BUCKETS = 256,
    RENUMBERING_SHIFT = 40, /* above the bits that most filesystems use */
};

/* An inode number of the host's that some nodes have had. */
struct inode_use {
    ino_t inode, latest_number;
    size_t nodes;
};

static struct {
    struct node root;
    const char *source;
    struct node **buckets;
    size_t bucket_count, count;
    void (*on_free)(struct node *node);
    void *inodes; /* a tsearch() tree of struct inode_use */
    uint64_t renumbered;
} nodes;

void nodes_begin(const char *source, void (*on_free)(struct node *node))
{
    nodes.source = source;
    nodes.on_free = on_free;
    nodes.bucket_count = FIRST_BUCKETS;
    nodes.buckets = xcalloc(FIRST_BUCKETS, sizeof(struct node *));
}

struct node *node_of(uint64_t id)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives back what node_id() gave it */
    return id == ROOT_ID ? &nodes.root : (struct node *)(uintptr_t)id;
}

uint64_t node_id(const struct node *node)
{
    return node == &nodes.root ? ROOT_ID : (uintptr_t)node;
}

static char *path_below(const char *top, const struct node *node, const char *name)
{
    size_t len = strlen(top) + (name ? strlen(name) + 1 : 0);
    const struct node *at = node;
    for (; at->parent; at = at->parent)
        len += strlen(at->name) + 1;
    if (at != &nodes.root)
        return NULL;
    char *path = xmalloc(len + 1), *start = path + len;
    *start = '\0';
    for (at = name ? node : node->parent, name = name ?: node->name; at; name = at->name, at = at->parent) {
        start -= strlen(name);
        memcpy(start, name, strlen(name));
        *--start = '/';
    }
    memcpy(path, top, (size_t)(start - path));
    return path;
}

char *node_path(const struct node *node, const char *name)
{
    if (node == &nodes.root && !name)
        return xstrdup(nodes.source);
    return path_below(streq(nodes.source, "/") ? "" : nodes.source, node, name);
}

char *node_relative_path(const struct node *node)
{
    return path_below(".", node, NULL);
}

/* FNV-1a. It starts from an address, which the sandbox does not know. */
static struct node **bucket_of(const struct node *parent, const char *name)
{
    uint64_t hash = (uintptr_t)parent;
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 0x100000001b3;
    return &nodes.buckets[(hash ^ hash >> 32) % nodes.bucket_count];
}

static void insert(struct node *node)
{
    struct node **bucket = bucket_of(node->parent, node->name);
    node->next = *bucket;
    *bucket = node;
}

static void grow(void)
{
    AUTO_FREE struct node **old = nodes.buckets;
    size_t old_count = nodes.bucket_count;
    nodes.bucket_count *= 4;
    nodes.buckets = xcalloc(nodes.bucket_count, sizeof(struct node *));
    for (size_t i = 0; i < old_count; i++)
        for (struct node *node = old[i], *next; node; node = next) {
            next = node->next;
            insert(node);
        }
}

struct node *node_find(const struct node *parent, const char *name)
{
    struct node *node = *bucket_of(parent, name);
    while (node && (node->parent != parent || !streq(node->name, name)))
        node = node->next;
    return node;
}

/* Returns the parent that it had. */
static struct node *take_name(struct node *node)
{
    if (!node->parent)
        return NULL;
    struct node **link = bucket_of(node->parent, node->name);
    while (*link != node)
        link = &(*link)->next;
    *link = node->next;
    nodes.count--;
    node->parent->children--;
    return take_ptr(&node->parent);
}

static int compare_inodes(const void *a, const void *b)
{
    ino_t first = ((const struct inode_use *)a)->inode, second = ((const struct inode_use *)b)->inode;
    return (first > second) - (first < second);
}

/*
 * A filesystem gives an inode's number to no other file while a program still holds the first. We keep no file open, so
 * the host may do that, and a VM's file server would take the new file for the deleted one. So it gets another number,
 * unless it is a hard link.
 */
static void give_number(struct node *node, const struct stat *st)
{
    struct inode_use *const *found = tfind(&(struct inode_use){ st->st_ino }, &nodes.inodes, compare_inodes);
    struct inode_use *use = found ? *found : xmalloc(sizeof *use);
    if (!found) {
        *use = (struct inode_use){ .inode = st->st_ino, .latest_number = st->st_ino };
        if (!tsearch(use, &nodes.inodes, compare_inodes))
            abort();
    } else if (S_ISDIR(st->st_mode) || st->st_nlink <= 1) {
        use->latest_number = st->st_ino ^ (++nodes.renumbered << RENUMBERING_SHIFT);
    }
    use->nodes++;
    node->use = use;
    node->number = use->latest_number;
}

static void release_number(struct node *node)
{
    if (--node->use->nodes > 0)
        return;
    tdelete(node->use, &nodes.inodes, compare_inodes);
    free(node->use);
}

struct stat node_as_shown(const struct node *node)
{
    struct stat st = node->seen;
    st.st_ino = node->number ?: st.st_ino;
    return st;
}

static void free_unused(struct node *node)
{
    while (node && node != &nodes.root && node->lookups == 0 && node->children == 0) {
        struct node *parent = take_name(node);
        nodes.on_free(node);
        release_number(node);
        strv_free(&node->absent);
        listing_free(&node->listing);
        free(node->name);
        free(node);
        node = parent;
    }
}

void node_detach(struct node *node)
{
    if (node)
        free_unused(take_name(node));
}

void node_attach(struct node *node, struct node *parent, const char *name)
{
    if (!node)
        return;
    if (++nodes.count > nodes.bucket_count)
        grow();
    text_replace(&node->name, xstrdup(name));
    node->parent = parent;
    parent->children++;
    insert(node);
}

bool node_is(const struct node *node, const struct stat *st)
{
    return node->seen.st_ino == st->st_ino && node->seen.st_dev == st->st_dev &&
           (node->seen.st_mode & S_IFMT) == (st->st_mode & S_IFMT);
}

void node_update(struct node *node, const struct stat *st)
{
    node->has_good_cache = node->has_good_cache && is_unchanged(&node->seen, st);
    node->seen = *st;
}

struct node *node_look_up(struct node *parent, const char *name, const struct stat *st)
{
    struct node *node = node_find(parent, name);
    if (!node || !node_is(node, st)) {
        node_detach(node);
        node = xcalloc(1, sizeof *node);
        node_attach(node, parent, name);
        give_number(node, st);
    }
    node->lookups++;
    node_update(node, st);
    return node;
}

void node_forget(struct node *node, uint64_t lookups)
{
    node->lookups -= MIN(lookups, node->lookups);
    free_unused(node);
}

void nodes_each(void (*visit)(struct node *node))
{
    visit(&nodes.root);
    for (size_t i = 0; i < nodes.bucket_count; i++)
        for (struct node *node = nodes.buckets[i]; node; node = node->next)
            visit(node);
}
