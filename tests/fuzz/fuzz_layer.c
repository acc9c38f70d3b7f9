/*
 * Input: a form, then a layer in that form. Nothing outside the layer's folder may be touched, and the inventory
 * must tell the truth about what is in it.
 */
#include <sys/xattr.h>

#include "base/fs.h"
#include "fuzz.h"
#include "image/helper/decoder.h"
#include "image/helper/tar.h"
#include "scratch.h"

enum {
    MAX_BYTES = 256 << 10,
    TAR_BLOCK = 512,
    CHECKSUM_AT = 148,
    CHECKSUM_BYTES = 8,
    MAGIC_AT = 257,
};

enum form {
    FORM_BLOB,      /* a tar archive, plain or compressed */
    FORM_TAR,       /* a plain one whose checksums are put right */
    FORM_LINES,     /* an entry a line: its kind, its flavour, "PATH>TARGET" */
    FORM_INVENTORY, /* as a subverted unpacker might write it */
    FORMS,
};

struct source {
    struct decoder *decoder;
    size_t total;
    char block[3 * TAR_BLOCK + 1];
};

static int next_block(void *context, struct slice *ret, struct error *err)
{
    struct source *source = context;
    ssize_t n = decoder_read(source->decoder, source->block, sizeof source->block, err);
    if (n < 0)
        return (int)n;
    *ret = (struct slice){ source->block, (size_t)n };
    source->total += ret->len;
    return source->total > MAX_BYTES ? expansion_error(MAX_BYTES, err) : 0;
}

static int apply_blob(struct slice blob, struct writer *writer, struct error *err)
{
    AUTO_CLOSE int fd = file_of(blob);
    AUTO_DECODER struct decoder *decoder = decoder_new(fd);
    return tar_apply(&(struct tar_input){ next_block, &(struct source){ decoder }, MAX_BYTES }, writer, err);
}

static int apply_tar(struct slice tar, struct writer *writer, struct error *err)
{
    AUTO_BUF struct buf mended = { 0 };
    buf_add(&mended, tar.data, tar.len);
    for (size_t at = 0; at + TAR_BLOCK <= mended.len; at += TAR_BLOCK) {
        char *block = mended.data + at;
        if (block[MAGIC_AT] != 'u')
            continue;
        unsigned sum = 0;
        memset(block + CHECKSUM_AT, ' ', CHECKSUM_BYTES);
        for (size_t i = 0; i < TAR_BLOCK; i++)
            sum += (unsigned char)block[i];
        AUTO_FREE char *octal = xasprintf("%07o", sum);
        memcpy(block + CHECKSUM_AT, octal, CHECKSUM_BYTES);
    }
    return apply_blob(buf_slice(&mended), writer, err);
}

static int apply_lines(struct slice lines, struct writer *writer, struct error *err)
{
    static const enum entry_kind kinds[] = { ENTRY_FOLDER, ENTRY_FILE,      ENTRY_SYMLINK,
                                             ENTRY_FIFO,   ENTRY_HARD_LINK, ENTRY_DEVICE };
    static const struct xattr xattrs[] = { { "user.note", { "y", 1 } }, { "user.overlay.opaque", { "y", 1 } } };
    int r = 0;
    for (struct slice line; r >= 0 && slice_take_field(&lines, '\n', &line);) {
        enum entry_kind kind = kinds[take_choice(&line, ARRAY_LEN(kinds))];
        unsigned flavour = take_choice(&line, 3);
        AUTO_FREE char *path = take_text(&line, '>');
        AUTO_FREE char *target = take_text(&line, '\n');
        struct attributes attributes = { .mode = flavour ? 04711 : 0, .uid = (uint16_t)flavour };
        r = writer_add(writer, &(struct layer_entry){ path, kind, target, attributes, xattrs, flavour }, err);
    }
    return r;
}

static void check_entry(int root, const struct inventory *inventory, size_t index)
{
    static const mode_t types[] = {
        [ENTRY_FOLDER] = S_IFDIR, [ENTRY_FILE] = S_IFREG,     [ENTRY_SYMLINK] = S_IFLNK,
        [ENTRY_FIFO] = S_IFIFO,   [ENTRY_WHITEOUT] = S_IFCHR, [ENTRY_HARD_LINK] = S_IFCHR,
    };
    const struct inventory_entry *entry = &inventory->entries[index];
    const char *path = inventory_string(inventory, entry->path);
    bool hidden;
    struct stat st;
    AUTO_CLOSE int fd = open_in_root(root, *path ? path : "/", O_PATH | O_NOFOLLOW, 0);
    CHECK(inventory_find(inventory, path, &hidden) == entry && entry->kind < ARRAY_LEN(types));
    CHECK(fd >= 0 && fstat(fd, &st) == 0 && (st.st_mode & S_IFMT) == types[entry->kind] && st.st_rdev == 0);

    if (entry->kind == ENTRY_SYMLINK) {
        char target[PATH_MAX + 1] = "";
        CHECK(readlinkat(fd, "", target, PATH_MAX) >= 0 && streq(target, inventory_string(inventory, entry->target)));
    } else if (entry->kind == ENTRY_FOLDER) {
        AUTO_STRV struct strv names = { 0 };
        size_t children = 0;
        for (size_t i = index + 1; i < inventory_skip(inventory, index); i = inventory_skip(inventory, i))
            children++;
        CHECK(list_dir_at(fd, ".", &names) >= 0 && names.len == children);
        CHECK((getxattr(FD_PATH(fd), "user.overlay.opaque", NULL, 0) > 0) == !!(entry->flags & ENTRY_OPAQUE));
    }
}

static void search_inventory(struct slice bytes)
{
    AUTO_FREE char *aligned = memcpy(xmalloc(bytes.len), bytes.data, bytes.len);
    struct inventory inventory;
    if (!inventory_parse((struct slice){ aligned, bytes.len }, &inventory))
        return;
    for (size_t i = 0; i < inventory.count; i++) {
        bool hidden;
        inventory_find(&inventory, inventory_string(&inventory, inventory.entries[i].path), &hidden);
        inventory_find(&inventory, inventory_string(&inventory, inventory.entries[i].target), &hidden);
        CHECK(inventory_skip(&inventory, i) > i && inventory_skip(&inventory, i) <= inventory.count);
    }
}

void fuzz(struct slice input)
{
    enum form form = take_choice(&input, FORMS);
    if (form == FORM_INVENTORY) {
        search_inventory(input);
        return;
    }
    AUTO_SCRATCH int root = scratch_begin();
    AUTO_WRITER struct writer *writer = writer_new(root, true);
    AUTO_BUF struct buf listing = { 0 };
    struct error err = { 0 };
    int r = (form == FORM_BLOB ? apply_blob : form == FORM_TAR ? apply_tar : apply_lines)(input, writer, &err);
    if (r >= 0)
        r = writer_finish(writer, &listing, &err);
    CHECK(r != -EROFS && r != -EXDEV);
    if (!succeeded(r, &err))
        return;

    struct inventory inventory;
    CHECK(inventory_parse(buf_slice(&listing), &inventory));
    for (size_t i = 0; i < inventory.count; i++)
        check_entry(root, &inventory, i);
}
