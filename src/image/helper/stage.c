/* A layer of a few text files. The same files give the same bytes, so it is not compressed. */
#include <archive.h>
#include <archive_entry.h>

#include "base/alloc.h"
#include "image/helper/blob.h"
#include "image/helper/operations.h"
#include "image/manifest.h"

static la_ssize_t append(UNUSED struct archive *tar, void *out, const void *data, size_t len)
{
    buf_add(out, data, len);
    return (la_ssize_t)len;
}

/* The files and their folders, parents first. A folder ends with a slash. */
static void list_paths(const json_t *files, struct strv *paths)
{
    JSON_EACH_KEY(path, text, files) {
        for (const char *slash = path; (slash = strchr(slash + 1, '/'));)
            strv_add_owned(paths, xstrndup(path, (size_t)(slash + 1 - path)));
        strv_add(paths, path);
    }
    strv_sort_unique(paths);
}

static bool write_entry(struct archive *tar, const char *path, const char *text, time_t mtime)
{
    struct archive_entry *header = archive_entry_new();
    archive_entry_copy_pathname(header, path + 1);
    archive_entry_set_mode(header, text ? S_IFREG | 0644 : S_IFDIR | 0755);
    archive_entry_set_mtime(header, mtime, 0);
    archive_entry_set_size(header, text ? (la_int64_t)strlen(text) : 0);
    int status = archive_write_header(tar, header);
    archive_entry_free(header);
    return status >= ARCHIVE_WARN && (!text || archive_write_data(tar, text, strlen(text)) >= 0);
}

static int write_tar(const json_t *files, time_t mtime, struct buf *out, struct error *err)
{
    AUTO_STRV struct strv paths = { 0 };
    list_paths(files, &paths);
    struct archive *tar = archive_write_new();
    archive_write_set_format_pax_restricted(tar);
    archive_write_set_options(tar, "hdrcharset=BINARY");
    archive_write_set_bytes_in_last_block(tar, 1);
    bool sound = archive_write_open(tar, out, NULL, append, NULL) == ARCHIVE_OK;
    STRV_EACH(path, &paths)
        sound = sound && write_entry(tar, path, json_get_str(files, path), mtime);
    sound = sound && archive_write_close(tar) == ARCHIVE_OK;
    int r = sound ? 0 : error_set(err, -EIO, "cannot stage the sources: %s", archive_error_string(tar) ?: "tar failed");
    archive_write_free(tar);
    return r;
}

int operation_stage(const json_t *request, json_t *reply, struct error *err)
{
    AUTO_BUF struct buf bytes = { 0 };
    AUTO_BLOB struct blob blob = BLOB_INIT;
    AUTO_JSON json_t *layer = NULL;
    int r = write_tar(json_object_get(request, "files"), (time_t)json_get_int(request, "mtime"), &bytes, err);
    if (r == 0)
        r = blob_begin(&blob, err);
    if (r == 0)
        r = blob_add(&blob, buf_slice(&bytes), err) ?: blob_commit(&blob, OCI_LAYER_TYPE, &layer, err);
    json_object_set(layer, "diffId", json_object_get(layer, "digest"));
    json_object_set(reply, "layer", layer);
    return r;
}
