/* Stores the images of a Docker or OCI archive. No name in one is ever used as a path. */
#include "base/alloc.h"
#include "image/helper/blob.h"
#include "image/helper/image_archive.h"
#include "image/helper/operations.h"
#include "image/helper/tar.h"
#include "image/manifest.h"

enum {
    MAX_MEMBERS = 10000,
};

static int read_failure(struct archive *tar, struct error *err)
{
    return error_set(err, -EBADMSG, "not a whole tar file (%s)", archive_error_string(tar) ?: "it ends early");
}

static int store_member(struct archive *tar, uint64_t size, json_t **ret, struct error *err)
{
    AUTO_BLOB struct blob blob = BLOB_INIT;
    AUTO_FREE char *block = xmalloc(ARCHIVE_BLOCK_BYTES);
    int r = blob_begin(&blob, err);
    const char *type = NULL;
    for (la_ssize_t n; r == 0 && (n = archive_read_data(tar, block, ARCHIVE_BLOCK_BYTES)) != 0;) {
        if (n < 0)
            return read_failure(tar, err);
        if (blob.size + (uint64_t)n > size)
            return error_set(err, -EBADMSG, "the data of one of its files lies outside its stated size");
        r = blob_add(&blob, (struct slice){ block, (size_t)n }, err);
        type = type ?: n > 1 && memcmp(block, "\x1f\x8b", 2) == 0 ? OCI_LAYER_TYPE "+gzip" : OCI_LAYER_TYPE;
    }
    return r < 0 ? r : blob_commit(&blob, type ?: OCI_LAYER_TYPE, ret, err);
}

static const char *plain_name(const char *name)
{
    return after_prefix(name, "./") ?: after_prefix(name, "../") ?: name;
}

/* Fills `members` with {name: a blob's descriptor, or the name that a link leads to}. */
static int store_members(json_t *members, struct error *err)
{
    CLEANUP(free_archive) struct archive *tar = archive_read_new();
    archive_read_support_format_tar(tar);
    archive_read_support_filter_gzip(tar);
    archive_read_support_filter_zstd(tar);
    if (archive_read_open_fd(tar, STDIN_FILENO, ARCHIVE_BLOCK_BYTES) != ARCHIVE_OK)
        return read_failure(tar, err);
    struct stat st;
    bool has_size = fstat(STDIN_FILENO, &st) == 0 && S_ISREG(st.st_mode);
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
        const char *link = archive_entry_symlink(header) ?: archive_entry_hardlink(header);
        json_t *member = link ? json_string(plain_name(link)) : NULL;
        int r = !link && archive_entry_filetype(header) == AE_IFREG ? store_member(tar, size, &member, err) : 0;
        json_object_set_new(members, plain_name(archive_entry_pathname(header) ?: ""), member);
        if (r < 0)
            return r;
    }
    return 0;
}

static json_t *find_member(const json_t *members, const char *name)
{
    json_t *member = json_object_get(members, plain_name(name ?: ""));
    member = json_is_string(member) ? json_object_get(members, json_string_value(member)) : member;
    return json_is_object(member) ? member : NULL;
}

static int add_docker_image(const json_t *members, const json_t *listed, json_t *images, struct error *err)
{
    AUTO_JSON json_t *config = json_copy(find_member(members, json_get_str(listed, "Config")));
    AUTO_JSON json_t *layers = json_array(), *manifest = NULL;
    bool whole = json_object_set_new(config, "mediaType", json_string(OCI_CONFIG_TYPE)) == 0;
    JSON_EACH(name, json_object_get(listed, "Layers"))
        whole = whole && json_array_append(layers, find_member(members, json_string_value(name))) == 0;
    if (!whole)
        return error_set(err, -ENOENT, "its manifest.json names a file that it lacks");
    int r = blob_put_manifest(config, layers, &manifest, err);
    json_array_append_new(images, json_pack("{s:s, s:O*}", "digest", json_get_text(manifest, "digest"), "names",
                                            json_object_get(listed, "RepoTags")));
    return r;
}

static int find_images(const json_t *members, json_t *images, struct error *err)
{
    AUTO_JSON json_t *docker = blob_read_json(json_get_text(find_member(members, "manifest.json"), "digest"));
    AUTO_JSON json_t *index = blob_read_json(json_get_text(find_member(members, "index.json"), "digest"));
    int r = 0;
    JSON_EACH(listed, docker)
        r = r < 0 ? r : add_docker_image(members, listed, images, err);
    JSON_EACH(entry, docker ? NULL : json_object_get(index, "manifests")) {
        const json_t *annotations = json_object_get(entry, "annotations");
        const char *name = json_get_str(annotations, NAME_ANNOTATION) ?: json_get_text(annotations, OCI_TAG_ANNOTATION);
        json_array_append_new(images, json_pack("{s:s, s:[s*]}", "digest", json_get_text(entry, "digest"), "names",
                                                strpbrk(name, ":/") ? name : NULL));
    }
    if (r == 0 && json_array_size(images) == 0)
        return error_set(err, -EINVAL, "it holds no image; make one with 'kitbox save -o' or 'docker save'");
    return r;
}

int operation_load(UNUSED const json_t *request, json_t *reply, struct error *err)
{
    AUTO_JSON json_t *members = json_object(), *images = json_array();
    int r = store_members(members, err);
    if (r == 0)
        r = find_images(members, images, err);
    JSON_EACH(found, images) {
        AUTO_IMAGE struct image image = { 0 };
        if (r == 0)
            r = image_load_stored(json_get_text(found, "digest"), &image, err);
        if (r == 0 && !store_has_blobs(image.layers))
            r = error_set(err, -ENOENT, "one of its layers is missing or damaged");
    }
    json_object_set(reply, "images", images);
    return r;
}
