/* Turns the root filesystem that a sandbox sends into an image of one layer. */
#include <archive.h>
#include <archive_entry.h>

#include "base/alloc.h"
#include "base/text.h"
#include "image/helper/blob.h"
#include "image/helper/operations.h"
#include "image/manifest.h"
#include "image/tree.h"
#include "wire/walk.h"

enum {
    BLOCK_BYTES = 256 << 10,
    SHORTEST_SECRET = 8, /* a shorter one would be found by chance */
};

#define MAX_BYTES (256ULL << 30)

struct capture {
    struct archive *tar;
    struct blob blob;
    struct error failure;
    bool abandoned;                 /* closing the archive must not fill up the file that was cut short */
    char *path[WALK_MAX_DEPTH + 1]; /* of the latest entry at each depth */
    const char *current;
    uint64_t entries, bytes;
    uint64_t room; /* on the store's disk */

    const json_t *secrets;
    struct buf window; /* the end of the file so far, since a secret may span two frames */
};

static void capture_free(struct capture *capture)
{
    archive_write_free(capture->tar);
    blob_free(&capture->blob);
    error_clear(&capture->failure);
    TABLE_EACH(path, capture->path)
        free(*path);
    buf_free(&capture->window);
}

static la_ssize_t write_block(UNUSED struct archive *tar, void *context, const void *data, size_t len)
{
    struct capture *capture = context;
    if (capture->abandoned)
        return -1;
    return blob_add(&capture->blob, (struct slice){ data, len }, &capture->failure) < 0 ? -1 : (la_ssize_t)len;
}

static int tar_failure(const struct capture *capture, struct error *err)
{
    return error_set(err, -EIO, "%s", capture->failure.message ?: archive_error_string(capture->tar) ?: "tar failed");
}

static void free_header(struct archive_entry **header)
{
    archive_entry_free(*header);
}

static int enter(void *context, const struct walk_entry *entry, size_t depth, struct error *err)
{
    struct capture *capture = context;
    free(capture->path[depth]);
    capture->current = capture->path[depth] =
        depth == 0 ? xstrdup(".") : xasprintf("%s/%s", capture->path[depth - 1], entry->name);
    buf_consume(&capture->window, capture->window.len);
    bool has_content = S_ISREG(entry->mode) && !*entry->target;
    uint64_t size = has_content ? entry->size : 0;
    if (++capture->entries > LAYER_MAX_ENTRIES || size > MAX_BYTES - capture->bytes)
        return error_set(err, -EFBIG, "it passes the limit of %d files or 256 GiB", LAYER_MAX_ENTRIES);
    capture->bytes += size;
    if ((uint64_t)archive_filter_bytes(capture->tar, 0) + size > capture->room) {
        AUTO_FREE char *room = text_size(capture->room);
        return error_set(err, -ENOSPC,
                         "with %.200s it passes the %s that the data folder's disk can spare. Make room there, or give "
                         "the disk's reserve up with KITBOX_DISK_RESERVE=0",
                         capture->current + 1, room);
    }
    if (strlen(capture->current) > LAYER_MAX_PATH)
        return error_set(err, -ENAMETOOLONG, "%.200s... passes the limit of %d bytes", capture->current + 1,
                         LAYER_MAX_PATH);
    if (after_prefix(entry->name, ".wh."))
        return error_set(err, -EINVAL, "an image cannot hold a name like %s; remove it", capture->current + 1);
    if (!S_ISREG(entry->mode) && !S_ISDIR(entry->mode) && !S_ISLNK(entry->mode) && !S_ISFIFO(entry->mode))
        return 0;

    CLEANUP(free_header) struct archive_entry *header = archive_entry_new();
    archive_entry_copy_pathname(header, capture->current + (depth > 0 ? 2 : 0));
    archive_entry_set_mode(header, entry->mode);
    archive_entry_set_uid(header, entry->uid);
    archive_entry_set_gid(header, entry->gid);
    archive_entry_set_mtime(header, (time_t)entry->mtime, 0);
    archive_entry_set_size(header, (la_int64_t)size);
    if (S_ISLNK(entry->mode))
        archive_entry_copy_symlink(header, entry->target);
    else if (*entry->target)
        archive_entry_copy_hardlink(header, entry->target + 1);
    if (entry->capability.len > 0)
        archive_entry_xattr_add_entry(header, "security.capability", entry->capability.data, entry->capability.len);
    return archive_write_header(capture->tar, header) < ARCHIVE_WARN ? tar_failure(capture, err) : 0;
}

static int refuse_secrets(struct capture *capture, struct slice bytes, struct error *err)
{
    struct buf *window = &capture->window;
    buf_add(window, bytes.data, bytes.len);
    size_t longest = 0;
    JSON_EACH_KEY(service, value, capture->secrets) {
        size_t len = json_string_length(value);
        longest = MAX(longest, len);
        if (len >= SHORTEST_SECRET && memmem(buf_str(window), window->len, json_string_value(value), len))
            return error_refuse(err, "%s holds the secret for %s; remove it from there first", capture->current + 1,
                                service);
    }
    buf_consume(window, window->len - MIN(window->len, longest));
    return 0;
}

static int content(void *context, struct slice bytes, struct error *err)
{
    struct capture *capture = context;
    int r = json_object_size(capture->secrets) > 0 ? refuse_secrets(capture, bytes, err) : 0;
    return r == 0 && archive_write_data(capture->tar, bytes.data, bytes.len) < 0 ? tar_failure(capture, err) : r;
}

static int leave(UNUSED void *context, UNUSED size_t depth, UNUSED struct error *err)
{
    return 0;
}

static int capture_layer(const json_t *secrets, uint64_t room, json_t **ret, struct error *err)
{
    CLEANUP(capture_free)
    struct capture capture = {
        .tar = archive_write_new(), .blob = BLOB_INIT, .room = room, .secrets = secrets, .window.secret = true
    };
    int r = blob_begin(&capture.blob, err);
    if (r < 0)
        return r;
    archive_write_set_format_pax_restricted(capture.tar);
    archive_write_set_options(capture.tar, "hdrcharset=BINARY,xattrheader=SCHILY");
    archive_write_set_bytes_per_block(capture.tar, BLOCK_BYTES);
    archive_write_set_bytes_in_last_block(capture.tar, 1);
    if (archive_write_open(capture.tar, &capture, NULL, write_block, NULL) != ARCHIVE_OK)
        return tar_failure(&capture, err);
    r = walk_receive(STDIN_FILENO, &(struct walk_visitor){ enter, content, leave }, &capture, err);
    capture.abandoned = r < 0;
    if (archive_write_close(capture.tar) != ARCHIVE_OK && r >= 0)
        return tar_failure(&capture, err);
    return r < 0 ? r : blob_commit(&capture.blob, OCI_LAYER_TYPE, ret, err);
}

int operation_capture(const json_t *request, json_t *reply, struct error *err)
{
    AUTO_JSON json_t *layer = NULL, *config = NULL, *manifest = NULL;
    uint64_t room = json_object_get(request, "room") ? (uint64_t)json_get_int(request, "room") : UINT64_MAX;
    int r = capture_layer(json_object_get(request, "secrets"), room, &layer, err);
    if (r == 0)
        r = blob_put_json(json_pack("{s:s, s:s, s:O, s:{s:s, s:[O]}}", "architecture", host_architecture, "os", "linux",
                                    "config", json_object_get(request, "config"), "rootfs", "type", "layers",
                                    "diff_ids", json_object_get(layer, "digest")),
                          OCI_CONFIG_TYPE, &config, err);
    AUTO_JSON json_t *layers = json_pack("[O]", layer);
    if (r == 0)
        r = blob_put_manifest(config, layers, &manifest, err);
    json_object_set(reply, "digest", json_object_get(manifest, "digest"));
    return r;
}
