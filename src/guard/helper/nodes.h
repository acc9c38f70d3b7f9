/* The files that the kernel knows. A node is a name in a folder, for as long as the same file has that name. */
#pragma once

#include <sys/stat.h>

#include "base/strv.h"
#include "guard/helper/listing.h"

/* An open file. */
struct handle {
    struct handle *next;
    int fd;        /* -1 for one that is hidden */
    bool is_draft; /* of a filtered file */
    bool has_news; /* that are not published */
};

struct node {
    struct node *parent; /* null for the root, and once the name is another file's */
    char *name;
    struct node *next; /* with the same hash */
    uint64_t lookups;  /* the kernel's references */
    size_t children;

    struct inode_use *use;
    ino_t number;        /* the inode that the sandbox sees; 0 for the root */
    struct stat seen;    /* what the kernel was last told */
    bool has_good_cache; /* the contents that the kernel keeps are those of `seen` */
    struct handle *handles;
    struct listing listing; /* while a program reads the folder */
    bool was_listed;        /* so the kernel may have kept the names */
    int watch;              /* of inotify, or 0 */
    struct strv absent;     /* names of which the kernel remembers that they do not exist */
};

/* `on_free` hears of each node that goes. */
void nodes_begin(const char *source, void (*on_free)(struct node *node));
struct node *node_of(uint64_t id);
uint64_t node_id(const struct node *node);

/* With `name`, that of a child. Null if the node has lost its name. */
char *node_path(const struct node *node, const char *name);
/* The same, relative to the root. */
char *node_relative_path(const struct node *node);

struct node *node_find(const struct node *parent, const char *name);
/* The node for this file at this name, with one more reference of the kernel's. */
struct node *node_look_up(struct node *parent, const char *name, const struct stat *st);
bool node_is(const struct node *node, const struct stat *st);
/* Notes what the kernel is about to be told. */
void node_update(struct node *node, const struct stat *st);
/* That, with the node's own number. */
struct stat node_as_shown(const struct node *node);
void node_forget(struct node *node, uint64_t lookups);
/* Both accept null. */
void node_detach(struct node *node);
void node_attach(struct node *node, struct node *parent, const char *name);

/* `visit` must not free or move any. */
void nodes_each(void (*visit)(struct node *node));
