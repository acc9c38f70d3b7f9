/*
 * Contents by their SHA-256, each in a file "X/HASH" of one folder, where X is the first digit. `objects` is that folder,
 * or -1 to store nothing. The functions return a negative errno, and any thread may call them.
 *
 * An object is never written to once it is whole, so a private workspace's lower layer can link to it. One that a kill
 * or a power cut has left short is told by its size, and made again.
 */
#pragma once

#include <sys/stat.h>

#include "tree/node.h"

struct object_name {
    char text[2 + 2 * HASH_BYTES + 1];
};

struct object_name object_name_of(const struct hash *hash);
static inline const char *object_hex(const struct object_name *name)
{
    return name->text + 2;
}
bool hash_parse(const char *hex, struct hash *ret);

struct hash hash_of(struct slice bytes);
bool object_is_whole(int objects, const struct hash *hash, uint64_t size);
/* The bytes of the objects that this process has made. */
uint64_t objects_bytes_added(void);

int object_put(int objects, struct slice contents, struct hash *ret);
/*
 * Stores up to `st->st_size` bytes of `file`, and fills in the hash and size of `node`. A new object gets the file's mode
 * and time. `*ret_unreadable` tells a failure of `file` from one of the store.
 */
int object_put_file(int objects, int file, const struct stat *st, struct node *node, bool *ret_unreadable);

/* These two give -EBADMSG for an object that is missing or damaged. */
int object_read(int objects, const struct hash *hash, size_t limit, struct buf *out);
int object_copy_out(int objects, const struct hash *hash, int file);
