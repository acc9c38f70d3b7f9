#include "guard/helper/listing.h"

#include <dirent.h>

#include "base/alloc.h"
#include "guard/helper/drafts.h"
#include "guard/helper/files.h"

void listing_free(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i].name);
    free(listing->entries);
    *listing = (struct listing){ 0 };
}

/* FNV-1a, cut to what an off_t holds. */
static off_t offset_of(const char *name)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *name; name++)
        hash = (hash ^ (unsigned char)*name) * 0x100000001b3;
    return (off_t)(hash >> 2) + LISTING_FIRST_OFFSET;
}

static int by_offset(const void *a, const void *b)
{
    const struct listed *first = a, *second = b;
    return (first->offset > second->offset) - (first->offset < second->offset);
}

size_t listing_seek(const struct listing *listing, off_t offset)
{
    size_t low = 0, high = listing->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (listing->entries[middle].offset <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void add(struct listing *listing, const char *name, ino_t inode, mode_t type)
{
    if (listing->count == listing->capacity) {
        listing->capacity = listing->capacity * 2 + 16;
        listing->entries = xreallocarray(listing->entries, listing->capacity, sizeof *listing->entries);
    }
    listing->entries[listing->count++] = (struct listed){ xstrdup(name), inode, type, offset_of(name) };
}

static int add_as_seen(struct listing *listing, const char *folder, const char *name)
{
    AUTO_FREE char *path = path_join(folder, name);
    struct sight sight;
    int r = files_look(path, &sight);
    if (r == 0)
        add(listing, name, sight.st.st_ino, sight.st.st_mode & S_IFMT);
    return r == -ENOENT ? 0 : r;
}

static int by_name(const void *name, const void *item)
{
    return strcmp(name, *(char *const *)item);
}

static void close_folder(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

/* All but those in `own`, which is sorted. */
static int add_hosts(struct listing *listing, const char *path, const struct strv *own)
{
    AUTO_CLOSE int fd = layer_open(LAYER_HOST, path, O_RDONLY | O_DIRECTORY, 0);
    if (fd < 0)
        return fd;
    CLEANUP(close_folder) DIR *folder = fdopendir(fd);
    if (!folder)
        return negative_errno();
    take_fd(&fd);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry)
            return -errno;
        const char *name = entry->d_name;
        if (streq(name, ".") || streq(name, ".."))
            continue;
        if (own->len > 0 && bsearch(name, own->items, own->len, sizeof *own->items, by_name))
            continue;
        /* A link or a special file that is hidden looks like a plain one. */
        if (entry->d_type == DT_REG || entry->d_type == DT_DIR || add_as_seen(listing, path, name) < 0)
            add(listing, name, entry->d_ino, DTTOIF(entry->d_type));
    }
}

int listing_read(const char *path, struct listing *ret)
{
    struct sight sight;
    int r = files_look(path, &sight);
    if (r < 0 || sight.origin == FROM_NOWHERE)
        return r;
    AUTO_STRV struct strv own = { 0 };
    AUTO_CLOSE int store = layer_open(LAYER_STORE, path, O_RDONLY | O_DIRECTORY, 0);
    r = store < 0 ? store : list_dir_at(store, ".", &own);
    if (r < 0 && r != -ENOENT && r != -ENOTDIR && r != -ELOOP)
        return r;
    drafts_list(path, &own);
    strv_sort_unique(&own);
    STRV_EACH(name, &own) {
        r = add_as_seen(ret, path, name);
        if (r < 0)
            return r;
    }
    r = sight.origin == FROM_HOST ? add_hosts(ret, path, &own) : 0;
    if (ret->count > 0)
        qsort(ret->entries, ret->count, sizeof *ret->entries, by_offset);
    return r;
}
