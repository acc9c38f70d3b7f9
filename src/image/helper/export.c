/* Writes an image of the store as one archive that is both Docker's and an OCI layout. */
#include "base/alloc.h"
#include "base/digest.h"
#include "base/fs.h"
#include "image/helper/image_archive.h"
#include "image/helper/operations.h"
#include "image/manifest.h"
#include "image/store.h"

static int write_failure(struct archive *tar, struct error *err)
{
    return error_code(err, -archive_errno(tar), "cannot write the archive");
}

static int write_bytes(struct archive *tar, struct slice bytes, struct error *err)
{
    return archive_write_data(tar, bytes.data, bytes.len) < 0 ? write_failure(tar, err) : 0;
}

static int write_header(struct archive *tar, const char *name, la_int64_t size, struct error *err)
{
    struct archive_entry *header = archive_entry_new();
    archive_entry_copy_pathname(header, name);
    archive_entry_set_mode(header, name[strlen(name) - 1] == '/' ? S_IFDIR | 0755 : S_IFREG | 0644);
    /* Run by an ordinary user, skopeo fails on a member that it cannot give to its owner. */
    archive_entry_set_uid(header, getuid());
    archive_entry_set_gid(header, getgid());
    archive_entry_set_size(header, size);
    int status = archive_write_header(tar, header);
    archive_entry_free(header);
    return status < ARCHIVE_WARN ? write_failure(tar, err) : 0;
}

/* Takes ownership of `document`. */
static int write_json(struct archive *tar, const char *name, json_t *document, struct error *err)
{
    AUTO_JSON json_t *owned = document;
    AUTO_FREE char *text = json_canonical(owned);
    return write_header(tar, name, (la_int64_t)strlen(text), err) ?: write_bytes(tar, slice_of(text), err);
}

/* Appends the member's name to `names`. */
static int write_blob(struct archive *tar, const char *digest, json_t *names, struct error *err)
{
    AUTO_CLOSE int fd = store_open_blob(digest);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0)
        return error_set(err, -ENOENT, "%s is not in the store", digest);
    AUTO_FREE char *name = xasprintf("blobs/sha256/%s", digest_hex(digest)), *block = xmalloc(ARCHIVE_BLOCK_BYTES);
    json_array_append_new(names, json_string(name));
    int r = write_header(tar, name, st.st_size, err);
    for (ssize_t n; r == 0 && (n = read(fd, block, ARCHIVE_BLOCK_BYTES)) != 0;)
        r = n < 0 ? error_errno(err, "cannot read %s", digest)
                  : write_bytes(tar, (struct slice){ block, (size_t)n }, err);
    return r;
}

int operation_export(const json_t *request, UNUSED json_t *reply, struct error *err)
{
    const char *digest = json_get_text(request, "digest"), *name = json_get_text(request, "name");
    AUTO_BUF struct buf text = { 0 };
    store_read_document(digest, &text);
    AUTO_JSON json_t *manifest = json_loads(buf_str(&text), 0, NULL), *documents = json_array(), *layers = json_array();
    CLEANUP(free_archive) struct archive *tar = archive_write_new();
    archive_write_set_format_pax_restricted(tar);
    archive_write_set_bytes_per_block(tar, ARCHIVE_BLOCK_BYTES);
    archive_write_set_bytes_in_last_block(tar, 1);
    int r = archive_write_open_fd(tar, STDIN_FILENO) == ARCHIVE_OK ? 0 : write_failure(tar, err);
    if (r == 0)
        r = write_header(tar, "blobs/", 0, err) ?: write_header(tar, "blobs/sha256/", 0, err);
    if (r == 0)
        r = write_blob(tar, digest, documents, err);
    if (r == 0)
        r = write_blob(tar, json_get_text(json_object_get(manifest, "config"), "digest"), documents, err);
    JSON_EACH(layer, json_object_get(manifest, "layers"))
        r = r < 0 ? r : write_blob(tar, json_get_text(layer, "digest"), layers, err);

    if (r == 0)
        r = write_json(tar, "oci-layout", json_loads(OCI_LAYOUT_MARKER, 0, NULL), err);
    if (r == 0)
        r = write_json(tar, "index.json",
                       json_pack("{s:i, s:[{s:s, s:s, s:I, s:{s:s, s:s}}]}", "schemaVersion", 2, "manifests",
                                 "mediaType", OCI_MANIFEST_TYPE, "digest", digest, "size", (json_int_t)text.len,
                                 "annotations", NAME_ANNOTATION, name, OCI_TAG_ANNOTATION, name),
                       err);
    if (r == 0)
        r = write_json(tar, "manifest.json",
                       json_pack("[{s:O, s:[s], s:O}]", "Config", json_array_get(documents, 1), "RepoTags", name,
                                 "Layers", layers),
                       err);
    return r == 0 && archive_write_close(tar) != ARCHIVE_OK ? write_failure(tar, err) : r;
}
