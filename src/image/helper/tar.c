#include "image/helper/tar.h"

#include <archive.h>
#include <archive_entry.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/text.h"

enum {
    NOBODY = 65534,
    EXPANSION_RATIO = 100,
};

#define EXPANSION_FLOOR (UINT64_C(2) << 30)
#define EXPANSION_CEILING (UINT64_C(256) << 30)

struct reader {
    const struct tar_input *input;
    struct archive *archive;
    struct error input_error;
    int input_result;
    uint64_t size, total_size; /* of the current file, and of all so far */
};

uint64_t expansion_limit(uint64_t blob_size)
{
    return MIN(EXPANSION_FLOOR + EXPANSION_RATIO * MIN(blob_size, EXPANSION_CEILING), EXPANSION_CEILING);
}

int expansion_error(uint64_t limit, struct error *err)
{
    AUTO_FREE char *size = text_size(limit);
    return error_set(err, -EFBIG, "it expands past the limit of %s for a blob of its size", size);
}

static la_ssize_t on_read(UNUSED struct archive *archive, void *context, const void **ret)
{
    struct reader *reader = context;
    struct slice bytes = { 0 };
    reader->input_result = reader->input->next(reader->input->context, &bytes, &reader->input_error);
    *ret = bytes.data;
    return reader->input_result < 0 ? -1 : (la_ssize_t)bytes.len;
}

static int read_error(const struct reader *reader, struct error *err)
{
    if (reader->input_result < 0)
        return error_set(err, reader->input_result, "%s", reader->input_error.message);
    return error_set(err, -EBADMSG, "it is not a valid tar archive: %s",
                     archive_error_string(reader->archive) ?: "it is cut short");
}

static int write_content(void *context, int fd, struct error *err)
{
    const struct reader *reader = context;
    const void *block;
    size_t len;
    la_int64_t offset, end = 0;
    int status;
    while ((status = archive_read_data_block(reader->archive, &block, &len, &offset)) == ARCHIVE_OK) {
        if (offset < end || (uint64_t)offset + len > reader->size)
            return error_set(err, -EBADMSG, "its data lies outside its stated size");
        for (size_t done = 0; done < len;) {
            ssize_t n = pwrite(fd, (const char *)block + done, len - done, offset + (off_t)done);
            if (n < 0)
                return error_errno(err, "cannot write it");
            done += (size_t)n;
            end = offset + (off_t)done;
        }
    }
    if (status != ARCHIVE_EOF)
        return read_error(reader, err);
    if ((uint64_t)end < reader->size && ftruncate(fd, (off_t)reader->size) < 0)
        return error_errno(err, "cannot write it");
    return 0;
}

/* A sandbox has no ids past 65535. Such a file goes to nobody, and must not then run as nobody. */
static uint16_t fit_id(la_int64_t id, uint16_t *mode, unsigned set_id_bit)
{
    if (id >= 0 && id < IDMAP_SIZE)
        return (uint16_t)id;
    *mode &= (uint16_t)~set_id_bit;
    return NOBODY;
}

static int describe(struct archive_entry *header, struct layer_entry *entry, struct error *err)
{
    static const struct {
        mode_t type;
        enum entry_kind kind;
    } kinds[] = {
        { AE_IFREG, ENTRY_FILE },
        { AE_IFDIR, ENTRY_FOLDER },
        { AE_IFLNK, ENTRY_SYMLINK },
        { AE_IFIFO, ENTRY_FIFO },
    };
    entry->path = archive_entry_pathname(header);
    entry->kind = ENTRY_DEVICE;
    TABLE_EACH(row, kinds)
        if (row->type == archive_entry_filetype(header))
            entry->kind = row->kind;
    entry->target = archive_entry_hardlink(header);
    if (entry->target)
        entry->kind = ENTRY_HARD_LINK;
    else
        entry->target = archive_entry_symlink(header);
    if (!entry->path || (entry->kind == ENTRY_SYMLINK && !entry->target))
        return error_set(err, -EBADMSG, "an entry has no name, or a link has no target");

    struct attributes *attributes = &entry->attributes;
    attributes->mode = archive_entry_perm(header) & ALLPERMS;
    attributes->uid = fit_id(archive_entry_uid(header), &attributes->mode, S_ISUID);
    attributes->gid = fit_id(archive_entry_gid(header), &attributes->mode, S_ISGID);
    attributes->mtime = (struct timespec){ archive_entry_mtime(header), archive_entry_mtime_nsec(header) };
    return 0;
}

static int apply_entry(struct reader *reader, struct archive_entry *header, struct writer *writer, struct error *err)
{
    struct layer_entry entry = { .write_content = write_content, .context = reader };
    int r = describe(header, &entry, err);
    if (r < 0)
        return r;
    reader->size = (uint64_t)archive_entry_size(header);
    if (reader->size > reader->input->max_bytes - reader->total_size)
        return expansion_error(reader->input->max_bytes, err);
    reader->total_size += reader->size;

    entry.xattr_count = (size_t)archive_entry_xattr_reset(header);
    AUTO_FREE struct xattr *xattrs = entry.xattr_count ? xcalloc(entry.xattr_count, sizeof *xattrs) : NULL;
    for (size_t i = 0; i < entry.xattr_count; i++) {
        const void *value;
        archive_entry_xattr_next(header, &xattrs[i].name, &value, &xattrs[i].value.len);
        xattrs[i].value.data = value;
    }
    entry.xattrs = xattrs;
    return writer_add(writer, &entry, err);
}

/* In the C locale libarchive passes on a name's bytes unchanged, and warns of any that are not ASCII. */
static bool is_only_about_locale(struct archive *archive)
{
    return strstr(archive_error_string(archive) ?: "", "current locale");
}

static int apply_all(struct reader *reader, struct writer *writer, struct error *err)
{
    archive_read_support_format_tar(reader->archive);
    archive_read_support_format_empty(reader->archive);
    if (archive_read_open(reader->archive, reader, NULL, on_read, NULL) != ARCHIVE_OK)
        return read_error(reader, err);
    for (size_t count = 0; count <= LAYER_MAX_ENTRIES; count++) {
        struct archive_entry *header;
        int status = archive_read_next_header(reader->archive, &header);
        if (status == ARCHIVE_EOF)
            return 0;
        if (status != ARCHIVE_OK && !(status == ARCHIVE_WARN && is_only_about_locale(reader->archive)))
            return read_error(reader, err);
        int r = apply_entry(reader, header, writer, err);
        if (r < 0)
            return r;
    }
    return error_set(err, -E2BIG, "it passes the limit of %d entries", LAYER_MAX_ENTRIES);
}

int tar_apply(const struct tar_input *input, struct writer *writer, struct error *err)
{
    struct reader reader = { .input = input, .archive = archive_read_new() };
    int r = reader.archive ? apply_all(&reader, writer, err) : error_set(err, -ENOMEM, "cannot start libarchive");
    archive_read_free(reader.archive);
    error_clear(&reader.input_error);
    return r;
}
