#include "image/inventory.h"

#define MAGIC "kbinv01"

struct header {
    char magic[sizeof MAGIC];
    uint32_t count;
    uint32_t leans;
};

bool inventory_parse(struct slice bytes, struct inventory *ret)
{
    struct header header;
    struct slice raw, entries;
    if (!slice_take(&bytes, sizeof header, &raw))
        return false;
    memcpy(&header, raw.data, sizeof header);
    if (memcmp(header.magic, MAGIC, sizeof MAGIC) != 0 || header.count == 0 ||
        !slice_take(&bytes, header.count * sizeof(struct inventory_entry), &entries) || bytes.len == 0 ||
        bytes.data[bytes.len - 1] != '\0')
        return false;
    *ret = (struct inventory){ (const void *)entries.data, header.count, bytes, header.leans != 0 };
    return true;
}

void inventory_serialize(const struct inventory *inventory, struct buf *out)
{
    struct header header = { MAGIC, (uint32_t)inventory->count, inventory->leans };
    buf_add(out, &header, sizeof header);
    buf_add(out, inventory->entries, inventory->count * sizeof *inventory->entries);
    buf_add(out, inventory->strings.data, inventory->strings.len);
}

const char *inventory_string(const struct inventory *inventory, uint32_t offset)
{
    return offset < inventory->strings.len ? inventory->strings.data + offset : "";
}

size_t inventory_skip(const struct inventory *inventory, size_t index)
{
    return MIN(MAX(inventory->entries[index].end, index + 1), inventory->count);
}

static size_t common_length(const char *a, struct slice b)
{
    size_t n = 0;
    while (n < b.len && a[n] == b.data[n])
        n++;
    return n;
}

/* Depth-first order is bytewise order with '/' before every other byte. */
static int rank(char c)
{
    return c == '\0' ? 0 : c == '/' ? 1 : (unsigned char)c + 1;
}

/* The last entry that does not sort after `path`. */
static const struct inventory_entry *find_floor(const struct inventory *inventory, struct slice path)
{
    size_t low = 0, high = inventory->count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        const char *other = inventory_string(inventory, inventory->entries[middle].path);
        size_t n = common_length(other, path);
        if (rank(other[n]) <= (n < path.len ? rank(path.data[n]) : 0))
            low = middle;
        else
            high = middle;
    }
    return &inventory->entries[low];
}

const struct inventory_entry *inventory_find(const struct inventory *inventory, const char *path, bool *ret_hidden)
{
    *ret_hidden = false;
    const struct inventory_entry *entry = find_floor(inventory, slice_of(path));
    const char *neighbour = inventory_string(inventory, entry->path);
    if (streq(neighbour, path))
        return entry;

    /* The nearest ancestor that the layer has is the part that `path` shares with the entry before it. */
    size_t shared = common_length(neighbour, slice_of(path));
    if (neighbour[shared] != '\0' || path[shared] != '/') {
        const char *slash = memrchr(path, '/', shared);
        entry = find_floor(inventory, (struct slice){ path, slash ? (size_t)(slash - path) : 0 });
    }
    *ret_hidden = entry->kind != ENTRY_FOLDER || (entry->flags & ENTRY_SEALED);
    return NULL;
}
