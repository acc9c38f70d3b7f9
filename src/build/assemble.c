/* The staged sources, and the documents that make an image of them and the content (SPEC-v3 §10). */
#include "base/alloc.h"
#include "base/digest.h"
#include "build/steps.h"
#include "image/manifest.h"
#include "image/protocol.h"
#include "image/store.h"
#include "image/view.h"

/* Takes ownership of `document`, and gives its descriptor. */
static int put_document(json_t *document, const char *type, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *owned = document;
    AUTO_FREE char *text = json_canonical(owned);
    AUTO_FREE char *digest = digest_of(slice_of(text));
    *ret = json_pack("{ss ss sI}", "mediaType", type, "digest", digest, "size", (json_int_t)strlen(text));
    return store_put_document(digest, slice_of(text), err);
}

/* A recipe that starts FROM a Kit inherits its files, and its descriptor would pass for part of the new Kit. */
static void hide_inherited(const struct view *view, const char *own, json_t *files)
{
    for (size_t layer = 0; layer < view->count; layer++) {
        const struct inventory *inventory = &view->layers[layer].inventory;
        bool hidden;
        const struct inventory_entry *root = inventory_find(inventory, STAGED_ROOT, &hidden);
        size_t index = root ? (size_t)(root - inventory->entries) : 0,
               end = root ? inventory_skip(inventory, index) : 0;
        for (size_t child = index + 1; child < end; child = inventory_skip(inventory, child)) {
            const char *folder = inventory_string(inventory, inventory->entries[child].path);
            AUTO_FREE char *descriptor = xasprintf("%s/kit.yaml", folder);
            AUTO_FREE char *whiteout = xasprintf("%s/.wh.kit.yaml", folder);
            if (!streq(folder, own) && view_find(view, view->count, descriptor).entry)
                json_object_set_new(files, whiteout, json_string(""));
        }
    }
}

static int list_sources(const struct build *build, const json_t *image, const struct idmap *map, json_t *files,
                        struct error *err)
{
    AUTO_FREE char *folder = xasprintf(STAGED_ROOT "/%s", build->stem);
    AUTO_FREE char *descriptor = json_dumps(build->descriptor, JSON_INDENT(2) | JSON_SORT_KEYS);
    AUTO_JSON json_t *own = json_pack("{ss+ ss*}", "kit.yaml", descriptor, "\n", "kit.dockerfile", build->recipe_text);
    json_object_update(own, build->staged);
    JSON_EACH_KEY(name, text, own) {
        AUTO_FREE char *path = xasprintf("%s/%s", folder, name);
        json_object_set(files, path, text);
    }

    AUTO_VIEW struct view view = { 0 };
    int r = view_add(&view, json_object_get(image, "layers"), map, err);
    if (r == 0 && build->recipe_text && member_is_workload(build->source))
        hide_inherited(&view, folder, files);
    if (r == 0 && json_object_get(image, "kits") && view_find(&view, view.count, folder).entry)
        return error_set(err, -EEXIST, "a listed Kit already keeps its sources in %s; rename the set's descriptor",
                         folder);
    return r;
}

static int stage(const struct build *build, json_t *image, const struct idmap *map, struct error *err)
{
    AUTO_JSON json_t *request = json_pack("{ss s{} sI}", "op", "stage", "files", "mtime", MAX(build->epoch, 0));
    AUTO_JSON json_t *reply = NULL;
    int r = list_sources(build, image, map, json_object_get(request, "files"), err);
    if (r == 0)
        r = image_ask_helper(request, -1, &reply, err);
    if (r < 0)
        return r;
    json_array_append(json_object_get(image, "layers"), json_object_get(reply, "layer"));
    return image_unpack(BUILT_ORIGIN, json_object_get(image, "layers"), map, &(struct pull_options){ PULL_NEVER, true },
                        err);
}

static json_t *platform_object(const char *platform)
{
    const char *machine = strchr(platform, '/') + 1, *variant = strchr(machine, '/');
    return json_pack("{ss ss% ss*}", "os", "linux", "architecture", machine, strcspn(machine, "/"), "variant",
                     variant ? variant + 1 : NULL);
}

/* A listed Kit may have Docker's name for a layer's type, which has no place in an OCI manifest. */
static json_t *layer_descriptor(const json_t *layer)
{
    const char *type = json_get_text(layer, "mediaType");
    const char *compression = strstr(type, "gzip") ? "+gzip" : strstr(type, "zstd") ? "+zstd" : "";
    return json_pack("{ss+ sO sO}", "mediaType", OCI_LAYER_TYPE, compression, "digest",
                     json_object_get(layer, "digest"), "size", json_object_get(layer, "size"));
}

static int put_manifest(json_t *image, json_t *annotations, json_t *entries, struct error *err)
{
    AUTO_JSON json_t *layers = json_array(), *diff_ids = json_array(), *config = NULL, *manifest = NULL;
    /* buildah 1.28 cannot build in stages on an image without a history. */
    AUTO_JSON json_t *history = json_array();
    const char *created = json_get_str(annotations, "org.opencontainers.image.created") ?: "1970-01-01T00:00:00Z";
    JSON_EACH(layer, json_object_get(image, "layers")) {
        json_array_append_new(history, json_pack("{ss ss}", "created", created, "created_by", "kitbox"));
        json_array_append_new(layers, layer_descriptor(layer));
        json_array_append(diff_ids, json_object_get(layer, "diffId"));
    }
    json_t *document = platform_object(json_get_text(image, "platform"));
    json_object_update_new(document, json_pack("{sO s{ss sO} sO*}", "config", json_object_get(image, "config"),
                                               "rootfs", "type", "layers", "diff_ids", diff_ids, "created",
                                               json_object_get(annotations, "org.opencontainers.image.created")));
    json_object_set(document, "history", history);
    int r = put_document(document, OCI_CONFIG_TYPE, &config, err);
    if (r == 0)
        r = put_document(json_pack("{si ss sO sO sO}", "schemaVersion", 2, "mediaType", OCI_MANIFEST_TYPE, "config",
                                   config, "layers", layers, "annotations", annotations),
                         OCI_MANIFEST_TYPE, &manifest, err);
    json_object_set(image, "digest", json_object_get(manifest, "digest"));
    json_object_set_new(manifest, "platform", platform_object(json_get_text(image, "platform")));
    json_array_append(entries, manifest);
    return r;
}

int assemble(struct build *build, const struct idmap *map, char **ret_digest, struct error *err)
{
    AUTO_JSON json_t *annotations = declare_annotations(build), *entries = json_array(), *index = NULL;
    int r = 0;
    JSON_EACH(image, build->images)
        r = r < 0 ? r : stage(build, image, map, err) ?: put_manifest(image, annotations, entries, err);
    if (r == 0 && json_array_size(entries) > 1)
        r = put_document(json_pack("{si ss sO sO}", "schemaVersion", 2, "mediaType", OCI_INDEX_TYPE, "manifests",
                                   entries, "annotations", annotations),
                         OCI_INDEX_TYPE, &index, err);
    *ret_digest = xstrdup(json_get_text(index ?: json_array_get(entries, 0), "digest"));
    return r;
}
