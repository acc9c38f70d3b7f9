#include "image/closure.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/sendfile.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/fs.h"
#include "image/manifest.h"
#include "image/store.h"

static int missing(const char *digest, struct error *err)
{
    return error_set(err, -ENOENT, "its part %s is not in the store", digest);
}

static int add_content(const json_t *descriptor, json_t *found, struct error *err)
{
    const char *digest = json_get_text(descriptor, "digest");
    AUTO_CLOSE int fd = store_open_blob(digest);
    struct stat st;
    if (fd < 0 || fstat(fd, &st) < 0 || st.st_size != json_get_int(descriptor, "size"))
        return missing(digest, err);
    json_object_set_new(found, digest,
                        json_pack("{ss ss sI}", "mediaType", json_get_text(descriptor, "mediaType"), "digest", digest,
                                  "size", (json_int_t)st.st_size));
    return 0;
}

static int add_manifest(const char *digest, int depth, json_t *found, struct error *err)
{
    AUTO_BUF struct buf text = { 0 };
    if (json_object_get(found, digest))
        return 0;
    if (depth > IMAGE_MAX_INDEX_DEPTH || !store_read_document(digest, &text))
        return missing(digest, err);
    AUTO_JSON json_t *document = json_load_bounded(buf_slice(&text), 0, NULL);
    const json_t *config = json_object_get(document, "config");
    int r = config ? add_content(config, found, err) : 0;
    JSON_EACH(layer, json_object_get(document, "layers"))
        r = r < 0 ? r : add_content(layer, found, err);
    JSON_EACH(entry, json_object_get(document, "manifests"))
        r = r < 0 ? r : add_manifest(json_get_text(entry, "digest"), depth + 1, found, err);
    const char *type = json_get_str(document, "mediaType") ?: config ? OCI_MANIFEST_TYPE : OCI_INDEX_TYPE;
    json_object_set_new(found, digest,
                        json_pack("{ss ss sI sb}", "mediaType", type, "digest", digest, "size", (json_int_t)text.len,
                                  "manifest", true));
    return r;
}

int closure_list(const char *digest, json_t *blobs, struct error *err)
{
    AUTO_JSON json_t *found = json_object();
    int r = add_manifest(digest, 0, found, err);
    JSON_EACH_KEY(key, blob, found)
        json_array_append(blobs, blob);
    return r;
}

static int copy_blob(const char *digest, int blobs)
{
    AUTO_CLOSE int in = store_open_blob(digest);
    if (in < 0)
        return in;
    if (unlinkat(blobs, "partial", 0) < 0 && errno != ENOENT)
        return negative_errno();
    AUTO_CLOSE int out = openat(blobs, "partial", O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (out < 0)
        return negative_errno();
    for (ssize_t n; (n = sendfile(out, in, NULL, 1 << 30)) != 0;)
        if (n < 0)
            return negative_errno();
    return renameat(blobs, "partial", blobs, digest_hex(digest) ?: "") < 0 ? negative_errno() : 0;
}

static int read_index(int dir, const char *folder, json_t **ret, struct error *err)
{
    AUTO_BUF struct buf text = { 0 };
    AUTO_STRV struct strv names = { 0 };
    int r = read_file_at(dir, "index.json", DOCUMENT_MAX_BYTES, &text);
    bool is_new =
        r == -ENOENT && list_dir_at(dir, ".", &names) == 0 && (names.len == 0 || strv_contains(&names, "oci-layout"));
    *ret = is_new ? json_pack("{si ss s[]}", "schemaVersion", 2, "mediaType", OCI_INDEX_TYPE, "manifests")
                  : json_load_bounded(buf_slice(&text), 0, NULL);
    return json_is_object(*ret) ? 0 : error_set(err, -EEXIST, "%s is neither empty nor an OCI layout", folder);
}

static int write_index(int dir, json_t *index, const json_t *top, const char *tag)
{
    json_t *entries = json_array(), *entry = json_copy((json_t *)top);
    JSON_EACH(other, json_object_get(index, "manifests"))
        if (!streq(json_get_str(json_object_get(other, "annotations"), OCI_TAG_ANNOTATION), tag))
            json_array_append(entries, other);
    json_object_del(entry, "manifest");
    json_object_set_new(entry, "annotations", json_pack("{ss}", OCI_TAG_ANNOTATION, tag));
    json_array_append_new(entries, entry);
    json_object_set_new(index, "manifests", entries);
    AUTO_FREE char *text = json_canonical(index);
    return replace_file_at(dir, "index.json", slice_of(text), 0644, false);
}

int closure_export(const char *digest, const char *folder, const char *tag, struct error *err)
{
    AUTO_JSON json_t *blobs = json_array(), *index = NULL;
    int r = closure_list(digest, blobs, err);
    if (r < 0)
        return r;
    r = make_dirs(folder, 0777);
    AUTO_CLOSE int dir = r < 0 ? r : open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0 || flock(dir, LOCK_EX) < 0)
        return error_code(err, r < 0 ? r : negative_errno(), "cannot write to %s", folder);
    r = read_index(dir, folder, &index, err);
    if (r < 0)
        return r;
    r = replace_file_at(dir, "oci-layout", slice_of(OCI_LAYOUT_MARKER), 0644, false);
    AUTO_CLOSE int to = r < 0 ? r : make_dirs_in_root(dir, "blobs/sha256", 0755);
    r = MIN(to, 0);
    JSON_EACH(blob, blobs)
        r = r < 0 ? r : copy_blob(json_get_text(blob, "digest"), to);
    if (r == 0)
        r = write_index(dir, index, json_array_get(blobs, json_array_size(blobs) - 1), tag);
    return r < 0 ? error_code(err, r, "cannot write to %s", folder) : 0;
}
