/* Sends an image from the store to a registry: blobs first and the tag last, so that a tag never names half of one. */
#include "base/alloc.h"
#include "base/text.h"
#include "image/closure.h"
#include "image/helper/operations.h"
#include "image/helper/registry.h"
#include "image/store.h"

static int push_part(struct registry *registry, const json_t *blob, const char *tag, bool quiet, struct error *err)
{
    const char *digest = json_get_text(blob, "digest");
    AUTO_CLOSE int fd = store_open_blob(digest);
    if (fd < 0)
        return error_code(err, fd, "cannot read %s in the store", digest);
    struct http_upload upload = { fd, (uint64_t)json_get_int(blob, "size"), "application/octet-stream" };
    if (json_get_bool(blob, "manifest")) {
        upload.type = json_get_text(blob, "mediaType");
        return registry_put_manifest(registry, tag ?: digest, &upload, err);
    }
    int r = registry_has_blob(registry, digest, err);
    if (r != 0)
        return MIN(r, 0);
    AUTO_FREE char *size = text_size(upload.size);
    if (!quiet)
        notice("pushing %.19s, %s", digest, size);
    return registry_put_blob(registry, digest, &upload, err);
}

int operation_push(const json_t *request, UNUSED json_t *reply, struct error *err)
{
    AUTO_REFERENCE struct reference reference = { 0 };
    AUTO_JSON json_t *blobs = json_array();
    AUTO_REGISTRY struct registry registry = { .pushes = true };
    int r = reference_parse(json_get_text(request, "reference"), &reference, err);
    if (r == 0)
        r = closure_list(json_get_text(request, "digest"), blobs, err) ?: registry_connect(&registry, &reference, err);
    JSON_EACH(blob, blobs) {
        const char *tag = blob_index + 1 == json_array_size(blobs) ? reference_version(&reference) : NULL;
        r = r < 0 ? r : push_part(&registry, blob, tag, json_get_bool(request, "quiet"), err);
    }
    return r;
}
