#include "base/alloc.h"
#include "base/digest.h"
#include "image/helper/operations.h"
#include "image/helper/registry.h"
#include "image/store.h"

struct resolving {
    struct registry *registry;
    const char *digest; /* of the first document, which is already here */
    struct slice first;
};

static int read_document(void *context, enum blob_kind kind, const char *digest, struct buf *out, struct error *err)
{
    const struct resolving *resolving = context;
    if (streq(digest, resolving->digest))
        buf_add(out, resolving->first.data, resolving->first.len);
    else if (!store_read_document(digest, out))
        return registry_get_document(resolving->registry, kind, digest, out, err);
    return 0;
}

int operation_resolve(const json_t *request, json_t *reply, struct error *err)
{
    AUTO_REFERENCE struct reference reference = { 0 };
    int r = reference_parse(json_get_text(request, "reference"), &reference, err);
    if (r < 0)
        return r;
    store_sweep();

    /* The first document is fetched even when the store has it, to show that this origin has it too. */
    AUTO_REGISTRY struct registry registry = { 0 };
    AUTO_BUF struct buf first = { 0 };
    const char *version = reference_version(&reference);
    r = registry_connect(&registry, &reference, err);
    if (r == 0)
        r = registry_get_document(&registry, BLOB_MANIFEST, version, &first, err);
    if (r < 0)
        return r;

    AUTO_FREE char *digest = reference.digest ? xstrdup(reference.digest) : digest_of(buf_slice(&first));
    AUTO_FREE char *origin = reference_origin(&reference);
    AUTO_IMAGE struct image image = { 0 };
    struct resolving resolving = { &registry, digest, buf_slice(&first) };
    struct document_source source = { read_document, store_put_document, &resolving, json_get_str(request, "machine") };
    r = json_get_bool(request, "everyPlatform") ? manifest_list_platforms(&source, digest, NULL, err)
                                                : manifest_load(&source, digest, &image, err);
    if (r == 0)
        r = store_put_reference(origin, digest, digest, err);
    if (r == 0 && !reference.digest)
        r = store_put_reference(origin, version, digest, err);
    json_object_set_new(reply, "digest", json_string(digest));
    return r;
}
