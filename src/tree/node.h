/*
 * A folder's contents, in memory. A scan fills a tree in, and after that it is not changed: a function that gives another
 * tree copies the nodes on the way to what differs, and shares the rest. So nodes have no single owner, and are freed
 * all at once.
 *
 * A path is relative to the top, which is "". A null node stands for a name that does not exist.
 */
#pragma once

#include "base/buf.h"
#include "base/strv.h"

enum {
    HASH_BYTES = 32,
    TREE_MAX_DEPTH = 200,
};

struct hash {
    uint8_t bytes[HASH_BYTES];
};

/* The numbers of these two enums are stored. */
enum node_kind {
    NODE_FILE = 1,
    NODE_LINK,
    NODE_FOLDER,
};

/* Why a node's contents are not in the tree. */
enum omission {
    OMITTED_NOT,
    OMITTED_IGNORED,
    OMITTED_TOO_LARGE,
    OMITTED_TOO_MANY,
    OMITTED_TOO_DEEP,
    OMITTED_UNREADABLE,
    OMITTED_OWN_STATE,
    OMITTED_NO_ROOM,
    OMITTED_END,
};

struct node {
    const char *name;
    struct node *children; /* in the order of strcmp() */
    uint32_t child_count;
    uint16_t mode;
    uint8_t kind, omitted;
    uint32_t uid, gid; /* 0 for those of the top folder, and else one more than the id. Only root records them */
    uint64_t size;
    struct hash hash; /* of a file's contents, a link's target, or a folder's listing */
    bool has_hash;

    /* The rest is known only from a scan, except the `inode` and `mtime_ns` of what is left out. */
    bool is_ignored;
    bool was_not_ignored; /* once, so that no later .gitignore can have it left out */
    uint64_t inode;
    int64_t mtime_ns, ctime_ns;
};

/* Zeroed memory that lasts until tree_free_all(). Any thread may ask. */
void *tree_alloc(size_t count, size_t size) __attribute__((returns_nonnull));
char *tree_keep_text(struct slice text) __attribute__((returns_nonnull));
void tree_free_all(void);

#define NODE_EACH(child, folder)                                                                                       \
    for (struct node *child = (folder)->children; child && child < (folder)->children + (folder)->child_count; child++)

static inline bool hash_equal(const struct hash *a, const struct hash *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static inline bool node_is_folder(const struct node *node)
{
    return node && node->kind == NODE_FOLDER;
}

static inline bool node_is_omitted(const struct node *node)
{
    return node && node->omitted != OMITTED_NOT;
}

/* A name is a folder's or a leaf's, that is, a file's or a link's. Each of these gives null for the other. */
static inline const struct node *node_as_folder(const struct node *node)
{
    return node_is_folder(node) ? node : NULL;
}

static inline const struct node *node_as_leaf(const struct node *node)
{
    return node_is_folder(node) ? NULL : node;
}

/* These accept null, and a node that is no folder. */
const struct node *node_child(const struct node *folder, const char *name);
const struct node *node_at(const struct node *top, const char *path);

/* The length of the part of `path` that names something which `top` leaves out, or 0. */
size_t tree_find_omission(const struct node *top, const char *path);

/* Whether two leaves have the same kind and contents. One that is left out is judged by its size and time. */
bool node_same_contents(const struct node *a, const struct node *b);
/* The same with the mode. Two nulls are the same. For folders, false may only mean that it is not known. */
bool node_same(const struct node *a, const struct node *b);
/* Whether git would take this folder for a repository's. */
bool node_is_git_folder(const struct node *folder);
/* Whether it is ".git", in any case, since a filesystem may ignore that. */
bool name_is_dot_git(const char *name);

/* A folder like `model` with these children, which are copied. Null ones are passed over. */
const struct node *node_new_folder(const struct node *model, const struct node *const *children, size_t count);
/*
 * `top` with `node` at `path`. Folders that are missing on the way are made like those in `models`, and take the place of
 * a leaf that is in the way.
 */
const struct node *tree_put(const struct node *top, const char *path, const struct node *node,
                            const struct node *models);

/* Goes through the children of up to three folders by name. */
struct side_by_side {
    const struct node *folders[3];
    size_t taken[3];
    const char *name;
    const struct node *children[3]; /* those with that name */
};

bool side_by_side_next(struct side_by_side *walk);

/* Adds a name to a path, and returns the length that path_leave() goes back to. */
size_t path_enter(struct buf *path, const char *name);
void path_leave(struct buf *path, size_t len);

enum selection {
    SELECTED_NOT,
    SELECTED_BELOW, /* it is a folder on the way to one */
    SELECTED,
};

/* `paths` are sorted, here and wherever they select something. With none, everything is selected. */
enum selection paths_select(const struct strv *paths, const char *path);
/* Whether this very path is among them. */
bool paths_name(const struct strv *paths, const char *path);
/* `now` with what `then` has at those paths. A leaf that is in the way makes room. */
const struct node *tree_select(const struct node *now, const struct node *then, const struct strv *paths);
