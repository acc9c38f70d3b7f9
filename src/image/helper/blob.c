#include "image/helper/blob.h"

#include "base/digest.h"
#include "base/fs.h"
#include "image/manifest.h"

#define NEW_BLOB "blob"

void blob_free(struct blob *blob)
{
    close_fd(&blob->fd);
    hasher_free(&blob->hasher);
    store_work_end(&blob->work);
}

int blob_begin(struct blob *blob, struct error *err)
{
    int r = store_work_begin(NULL, &blob->work, err);
    if (r < 0)
        return r;
    hasher_start(&blob->hasher);
    blob->fd = openat(blob->work.dir, NEW_BLOB, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return blob->fd < 0 ? error_errno(err, "cannot write to the image store") : 0;
}

int blob_add(struct blob *blob, struct slice bytes, struct error *err)
{
    hasher_add(&blob->hasher, bytes);
    blob->size += bytes.len;
    int r = write_all(blob->fd, bytes.data, bytes.len);
    return r < 0 ? error_code(err, r, "cannot write to the image store") : 0;
}

static json_t *descriptor(const char *media_type, const char *digest, uint64_t size)
{
    return json_pack("{s:s, s:s, s:I}", "mediaType", media_type, "digest", digest, "size", (json_int_t)size);
}

int blob_commit(struct blob *blob, const char *media_type, json_t **ret, struct error *err)
{
    AUTO_FREE char *digest = hasher_finish(&blob->hasher);
    *ret = descriptor(media_type, digest, blob->size);
    return store_commit_blob(&blob->work, NEW_BLOB, digest, err);
}

int blob_put_json(json_t *document, const char *media_type, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *owned = document;
    AUTO_FREE char *text = json_canonical(owned);
    AUTO_FREE char *digest = digest_of(slice_of(text));
    *ret = descriptor(media_type, digest, strlen(text));
    return store_put_document(digest, slice_of(text), err);
}

int blob_put_manifest(json_t *config, json_t *layers, json_t **ret, struct error *err)
{
    return blob_put_json(json_pack("{s:i, s:s, s:O, s:O}", "schemaVersion", 2, "mediaType", OCI_MANIFEST_TYPE, "config",
                                   config, "layers", layers),
                         OCI_MANIFEST_TYPE, ret, err);
}

json_t *blob_read_json(const char *digest)
{
    AUTO_BUF struct buf bytes = { 0 };
    return store_read_document(digest, &bytes) ? json_load_bounded(buf_slice(&bytes), 0, NULL) : NULL;
}
