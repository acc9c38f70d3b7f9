#include <sys/file.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/fs.h"
#include "caps/kit_registry/helper/api.h"
#include "image/manifest.h"
#include "image/reference.h"

enum {
    TAG_COUNT_LIMIT = 1000,
    MANIFEST_LIMIT = 4 << 20,
    PART_LIMIT = 512,
};

static const char *tag_of(const json_t *entry)
{
    return json_get_text(json_object_get(entry, "annotations"), OCI_TAG_ANNOTATION);
}

static json_t *load_entries(const struct target *target)
{
    AUTO_FREE char *path = path_join(target->layout, "index.json");
    AUTO_BUF struct buf text = { 0 };
    read_file_at(AT_FDCWD, path, DOCUMENT_MAX_BYTES, &text);
    AUTO_JSON json_t *index = json_loads(buf_str(&text), 0, NULL);
    return json_incref(json_object_get(index, "manifests")) ?: json_array();
}

/* Appends its bytes to `text`. Null when there is none. */
static json_t *load_document(const struct target *target, const char *digest, struct buf *text)
{
    AUTO_CLOSE int blob = api_open_blob(target, digest);
    return blob >= 0 && read_all(blob, MANIFEST_LIMIT, text) == 0 ? json_load_bounded(buf_slice(text), 0, NULL) : NULL;
}

/* Null for what is neither a manifest nor an index. */
static const char *media_type(const json_t *document)
{
    const char *stated = json_get_str(document, "mediaType");
    if (json_is_array(json_object_get(document, "manifests")))
        return streq(stated, DOCKER_INDEX_TYPE) ? DOCKER_INDEX_TYPE : OCI_INDEX_TYPE;
    if (json_is_object(json_object_get(document, "config")) && json_is_array(json_object_get(document, "layers")))
        return streq(stated, DOCKER_MANIFEST_TYPE) ? DOCKER_MANIFEST_TYPE : OCI_MANIFEST_TYPE;
    return NULL;
}

int manifests_get(struct client *client, const struct target *target)
{
    AUTO_JSON json_t *entries = load_entries(target);
    const char *digest = target->item;
    JSON_EACH(entry, entries)
        if (streq(tag_of(entry), target->item))
            digest = json_get_text(entry, "digest");
    AUTO_BUF struct buf text = { 0 };
    AUTO_JSON json_t *document = load_document(target, digest, &text);
    if (!media_type(document))
        return client_reply_error(client, HTTP_NOT_FOUND, "MANIFEST_UNKNOWN", "this sandbox has pushed no such Kit");
    buf_printf(&client->headers, "Content-Type: %s\r\nDocker-Content-Digest: %s\r\n", media_type(document), digest);
    return client_reply(client, HTTP_OK, buf_slice(&text));
}

int manifests_list_tags(struct client *client, const struct target *target)
{
    AUTO_JSON json_t *entries = load_entries(target);
    AUTO_STRV struct strv tags = { 0 };
    JSON_EACH(entry, entries)
        strv_add(&tags, tag_of(entry));
    if (tags.len == 0 || !streq(target->item, "list"))
        return client_reply_error(client, HTTP_NOT_FOUND, "NAME_UNKNOWN", "this sandbox has pushed no such Kit");
    strv_sort_unique(&tags);
    AUTO_JSON json_t *list = json_pack("{s:s, s:o}", "name", target->repository, "tags", json_from_strv(&tags));
    AUTO_FREE char *text = json_canonical(list);
    buf_add_str(&client->headers, "Content-Type: application/json\r\n");
    return client_reply(client, HTTP_OK, slice_of(text));
}

static bool has_all_parts(const struct target *target, const json_t *document)
{
    AUTO_JSON json_t *parts = json_array();
    json_array_extend(parts, json_object_get(document, "manifests"));
    json_array_extend(parts, json_object_get(document, "layers"));
    json_array_append(parts, json_object_get(document, "config"));
    JSON_EACH(part, parts) {
        AUTO_CLOSE int blob = api_open_blob(target, json_get_text(part, "digest"));
        if (blob < 0 || part_index >= PART_LIMIT)
            return false;
    }
    return true;
}

static bool has_descriptor(const json_t *document)
{
    return json_get_str(json_object_get(document, "annotations"), DESCRIPTOR_ANNOTATION);
}

static bool is_kit(const struct target *target, const json_t *document)
{
    JSON_EACH(entry, json_object_get(document, "manifests")) {
        AUTO_BUF struct buf text = { 0 };
        AUTO_JSON json_t *manifest = load_document(target, json_get_text(entry, "digest"), &text);
        if (has_descriptor(manifest))
            return true;
    }
    return has_descriptor(document);
}

static int put_tag(const struct target *target, const char *type, const char *digest, size_t size)
{
    AUTO_CLOSE int layout = open(target->layout, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (layout < 0 || flock(layout, LOCK_EX) < 0)
        return negative_errno();
    AUTO_JSON json_t *entries = load_entries(target);
    JSON_EACH(entry, entries)
        if (streq(tag_of(entry), target->item))
            json_array_remove(entries, entry_index);
    if (json_array_size(entries) >= TAG_COUNT_LIMIT)
        return -E2BIG;
    json_array_append_new(entries, json_pack("{s:s, s:s, s:I, s:{s:s}}", "mediaType", type, "digest", digest, "size",
                                             (json_int_t)size, "annotations", OCI_TAG_ANNOTATION, target->item));
    AUTO_JSON json_t *index = json_pack("{s:i, s:O}", "schemaVersion", 2, "manifests", entries);
    AUTO_FREE char *text = json_canonical(index);
    int r = replace_file_at(layout, "oci-layout", slice_of(OCI_LAYOUT_MARKER), 0600, true);
    return r < 0 ? r : replace_file_at(layout, "index.json", slice_of(text), 0600, true);
}

/* The members of an index come before it and by digest, attestations among them. So it is a tag that needs a Kit. */
int manifests_put(struct client *client, const struct target *target)
{
    AUTO_BUF struct buf text = { 0 };
    int r = client_read_body(client, MANIFEST_LIMIT, &text);
    if (r == -EFBIG)
        return client_reply_error(client, HTTP_TOO_LARGE, "SIZE_INVALID", "a manifest has a limit of 4 MiB");
    if (r < 0)
        return r == -ENOSPC ? client_reply_failure(client, r) : r;
    AUTO_FREE char *digest = digest_of(buf_slice(&text));
    AUTO_JSON json_t *document = json_load_bounded(buf_slice(&text), JSON_REJECT_DUPLICATES, NULL);
    bool tagged = reference_is_tag(target->item);
    if (!media_type(document) || (!tagged && !streq(target->item, digest)))
        return client_reply_error(client, HTTP_BAD_REQUEST, "MANIFEST_INVALID",
                                  "this is not an image manifest or index under a tag or its own digest");
    if (!has_all_parts(target, document))
        return client_reply_error(client, HTTP_BAD_REQUEST, "MANIFEST_BLOB_UNKNOWN",
                                  "push its parts first; they have a limit of 512");
    if (tagged && !is_kit(target, document))
        return client_reply_error(client, HTTP_FORBIDDEN, "DENIED",
                                  "this registry takes only Kits, and this image has no " DESCRIPTOR_ANNOTATION);

    AUTO_CLOSE int blobs = api_make_layout(target);
    r = blobs < 0 ? blobs : replace_file_at(blobs, digest_hex(digest), buf_slice(&text), 0600, true);
    if (r == 0 && tagged)
        r = put_tag(target, media_type(document), digest, text.len);
    if (r == -E2BIG)
        return client_reply_error(client, HTTP_FORBIDDEN, "DENIED", "a repository has a limit of 1,000 tags");
    if (r < 0)
        return client_reply_failure(client, r);
    buf_printf(&client->headers, "Location: /v2/%s/manifests/%s\r\nDocker-Content-Digest: %s\r\n", target->repository,
               digest, digest);
    return client_reply(client, HTTP_CREATED, slice_of(""));
}
