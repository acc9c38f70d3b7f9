/* Takes an image archive apart for load.c, in a confined process. */
#include "base/alloc.h"
#include "base/fs.h"
#include "base/message.h"
#include "base/process.h"
#include "image/helper/confine.h"
#include "image/helper/image_archive.h"
#include "image/helper/operations.h"
#include "image/helper/tar.h"
#include "image/protocol.h"

enum {
    MAX_MEMBERS = 10000,
};

static int read_failure(struct archive *tar, struct error *err)
{
    return error_set(err, -EBADMSG, "not a whole tar file (%s)", archive_error_string(tar) ?: "it ends early");
}

/* Takes ownership of `message`. */
static int send_part(int channel, json_t *message, struct slice bytes, struct error *err)
{
    int r = message_send(channel, message, NULL) ?: send_with_fds(channel, bytes.data, bytes.len, NULL);
    json_decref(message);
    return r < 0 ? error_code(err, r, "cannot pass it on") : 0;
}

static int send_content(struct archive *tar, uint64_t size, int channel, struct error *err)
{
    AUTO_FREE char *block = xmalloc(ARCHIVE_BLOCK_BYTES);
    int r = 0;
    for (la_ssize_t n; r == 0 && (n = archive_read_data(tar, block, ARCHIVE_BLOCK_BYTES)) != 0; size -= (uint64_t)n) {
        if (n < 0)
            return read_failure(tar, err);
        if ((uint64_t)n > size)
            return error_set(err, -EBADMSG, "the data of one of its files lies outside its stated size");
        r = send_part(channel, json_pack("{s:I}", "bytes", (json_int_t)n), (struct slice){ block, (size_t)n }, err);
    }
    return r ?: send_part(channel, json_object(), slice_of(""), err);
}

static int send_member(struct archive *tar, struct archive_entry *header, int channel, struct error *err)
{
    const char *link = archive_entry_symlink(header) ?: archive_entry_hardlink(header);
    if (!link && archive_entry_filetype(header) != AE_IFREG)
        return 0;
    /* No manifest can name a member whose name is not UTF-8. */
    json_t *member = json_pack("{s:s, s:s*}", "name", archive_entry_pathname(header) ?: "", "link", link);
    if (!member)
        return 0;
    int r = send_part(channel, member, slice_of(""), err);
    return r < 0 || link ? r : send_content(tar, (uint64_t)archive_entry_size(header), channel, err);
}

int split_archive(int archive, int channel, struct error *err)
{
    CLEANUP(free_archive) struct archive *tar = archive_read_new();
    archive_read_support_format_tar(tar);
    archive_read_support_filter_gzip(tar);
    archive_read_support_filter_zstd(tar);
    if (archive_read_open_fd(tar, archive, ARCHIVE_BLOCK_BYTES) != ARCHIVE_OK)
        return read_failure(tar, err);
    struct stat st;
    bool has_size = fstat(archive, &st) == 0 && S_ISREG(st.st_mode);
    uint64_t limit = expansion_limit(has_size ? (uint64_t)st.st_size : UINT64_MAX), total = 0;
    struct archive_entry *header;
    for (int count = 0, status; (status = archive_read_next_header(tar, &header)) != ARCHIVE_EOF; count++) {
        if (status < ARCHIVE_WARN)
            return read_failure(tar, err);
        if (count == MAX_MEMBERS)
            return error_set(err, -E2BIG, "it passes the limit of %d files for an image archive", MAX_MEMBERS);
        uint64_t size = (uint64_t)archive_entry_size(header);
        if (size > limit - total)
            return expansion_error(limit, err);
        total += size;
        int r = send_member(tar, header, channel, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int operation_split(const json_t *request, UNUSED json_t *reply, struct error *err)
{
    struct idmap map;
    idmap_from_json(json_object_get(request, "map"), &map);
    return confine_to_layer(APPLY_FILES_FD, &map, MAY_READ, err)
               ?: split_archive(APPLY_BLOB_FD, HELPER_CHANNEL_FD, err);
}
