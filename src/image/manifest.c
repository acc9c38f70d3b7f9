#include "image/manifest.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/digest.h"

#if defined(__x86_64__)
const char host_architecture[] = "amd64";
#elif defined(__aarch64__)
const char host_architecture[] = "arm64";
#else
#error "add this architecture's OCI name"
#endif

enum {
    MAX_MANIFESTS = 128,
    MAX_LISTED_BYTES = 32 << 20, /* of the documents of all platforms, which are held at once */
};

static const char *const layer_types[] = {
    "application/vnd.oci.image.layer.v1.tar",
    "application/vnd.oci.image.layer.v1.tar+gzip",
    "application/vnd.oci.image.layer.v1.tar+zstd",
    "application/vnd.oci.image.layer.nondistributable.v1.tar",
    "application/vnd.oci.image.layer.nondistributable.v1.tar+gzip",
    "application/vnd.oci.image.layer.nondistributable.v1.tar+zstd",
    "application/vnd.docker.image.rootfs.diff.tar",
    "application/vnd.docker.image.rootfs.diff.tar.gzip",
    "application/vnd.docker.image.rootfs.diff.tar.zstd",
};

void image_free(struct image *image)
{
    free(image->origin);
    free(image->tag);
    free(image->digest);
    free(image->foreign);
    json_decref(image->annotations);
    json_decref(image->config);
    json_decref(image->layers);
    *image = (struct image){ 0 };
}

int verify_digest(const char *expected, const char *actual, struct error *err)
{
    if (streq(expected, actual))
        return 0;
    return error_set(err, -EBADMSG, "digest mismatch: expected %s, but the content is %s", expected, actual);
}

int verify_size(const char *digest, uint64_t expected, uint64_t actual, struct error *err)
{
    if (expected == actual)
        return 0;
    return error_set(err, -EBADMSG, "size mismatch: %s should have %" PRIu64 " bytes, but has %s", digest, expected,
                     actual < expected ? "fewer" : "more");
}

static int check_digest(const char *digest, struct error *err)
{
    if (digest_hex(digest))
        return 0;
    return error_set(err, -EINVAL, "\"%.140s\" is not a sha256 digest, the only kind supported", digest ?: "");
}

static int check_descriptor(const json_t *descriptor, struct error *err)
{
    const char *digest = json_get_str(descriptor, "digest");
    int r = check_digest(digest, err);
    if (r == 0 && (!json_is_integer(json_object_get(descriptor, "size")) || json_get_int(descriptor, "size") < 0))
        return error_set(err, -EINVAL, "%s has no valid size", digest);
    return r;
}

int manifest_check_layer(const json_t *layer, struct error *err)
{
    int r = check_descriptor(layer, err);
    if (r == 0)
        r = check_digest(json_get_str(layer, "diffId"), err);
    if (r < 0)
        return r;
    TABLE_EACH(type, layer_types)
        if (streq(*type, json_get_str(layer, "mediaType")))
            return 0;
    return error_set(err, -ENOTSUP,
                     "a layer has the type \"%.140s\"; only tar, plain or with gzip or zstd, is supported",
                     json_get_text(layer, "mediaType"));
}

/* `size` is negative for the first document, which nothing describes. */
static int load_document(const struct document_source *source, enum blob_kind kind, const char *digest, json_int_t size,
                         json_t **ret, struct error *err)
{
    if (size > DOCUMENT_MAX_BYTES)
        return error_set(err, -EFBIG, "%s passes the limit of %d MiB for a manifest or config", digest,
                         DOCUMENT_MAX_BYTES >> 20);
    AUTO_BUF struct buf bytes = { 0 };
    int r = source->read(source->context, kind, digest, &bytes, err);
    if (r < 0)
        return r;
    AUTO_FREE char *actual = digest_of(buf_slice(&bytes));
    r = verify_digest(digest, actual, err);
    if (r == 0 && size >= 0)
        r = verify_size(digest, (uint64_t)size, bytes.len, err);
    if (r < 0)
        return r;

    json_error_t problem;
    AUTO_JSON json_t *document = json_load_bounded(buf_slice(&bytes), JSON_REJECT_DUPLICATES, &problem);
    if (!json_is_object(document))
        return error_set(err, -EINVAL, "%s is not a JSON object%s%s", digest, document ? "" : ": ",
                         document ? "" : problem.text);
    r = source->keep ? source->keep(digest, buf_slice(&bytes), err) : 0;
    if (r == 0)
        *ret = take_ptr(&document);
    return r;
}

static int load_described(const struct document_source *source, enum blob_kind kind, const json_t *descriptor,
                          json_t **ret, struct error *err)
{
    int r = check_descriptor(descriptor, err);
    if (r < 0)
        return r;
    return load_document(source, kind, json_get_str(descriptor, "digest"), json_get_int(descriptor, "size"), ret, err);
}

static bool is_architecture(const char *machine, const char *architecture)
{
    return slice_is((struct slice){ machine, strcspn(machine, "/") }, architecture);
}

/* How well an index entry suits `machine`; 0 for not at all. Attestations are marked unknown/unknown. */
static int suitability(const json_t *entry, const char *machine)
{
    const json_t *platform = json_object_get(entry, "platform");
    if (json_object_get(entry, "artifactType") && !streq(json_get_str(entry, "artifactType"), OCI_CONFIG_TYPE))
        return 0;
    if (!json_is_object(platform))
        return 1;
    if (!streq(json_get_str(platform, "os"), "linux") ||
        !is_architecture(machine, json_get_text(platform, "architecture")))
        return 0;
    const char *variant = json_get_text(platform, "variant");
    bool is_baseline = streq(variant, "") || streq(variant, "v1") || streq(variant, "v8");
    const char *wanted = strchr(machine, '/');
    return wanted && streq(wanted + 1, variant) ? 4 : is_baseline ? 3 : 2;
}

static int choose_platform(const json_t *index, const char *machine, const json_t **ret, struct error *err)
{
    AUTO_STRV struct strv offered = { 0 };
    const json_t *best = NULL;
    int best_score = 0;
    JSON_EACH(entry, json_object_get(index, "manifests")) {
        int score = suitability(entry, machine);
        if (score > best_score) {
            best = entry;
            best_score = score;
        }
        const json_t *platform = json_object_get(entry, "platform");
        const char *os = json_get_str(platform, "os");
        if (os && !streq(os, "unknown") && offered.len < 32)
            strv_add_owned(&offered, xasprintf("%.32s/%.32s", os, json_get_text(platform, "architecture")));
    }
    if (best) {
        *ret = best;
        return 0;
    }
    strv_sort_unique(&offered);
    AUTO_FREE char *list = strv_join(&offered, ", ");
    return error_set(err, -ENOEXEC, "it has no image for linux/%s; it offers %s", machine, *list ? list : "none");
}

/* A document that could pass for both kinds would be a different image to different readers. */
static int classify(const json_t *document, bool *ret_is_index, struct error *err)
{
    if (json_get_int(document, "schemaVersion") != 2)
        return error_set(err, -ENOTSUP, "its manifest is not of schema version 2; push it again with a current tool");
    const char *type = json_get_str(document, "mediaType");
    bool is_index = json_object_get(document, "manifests");
    bool is_image = json_object_get(document, "config") || json_object_get(document, "layers");
    bool type_agrees = is_index ? streq(type, OCI_INDEX_TYPE) || streq(type, DOCKER_INDEX_TYPE)
                                : streq(type, OCI_MANIFEST_TYPE) || streq(type, DOCKER_MANIFEST_TYPE);
    if (is_index == is_image || (type && !type_agrees))
        return error_set(err, -EINVAL, "its manifest is neither clearly an index nor clearly an image");
    *ret_is_index = is_index;
    return 0;
}

static bool holds_only_strings(const json_t *container)
{
    JSON_EACH(item, container)
        if (!json_is_string(item))
            return false;
    JSON_EACH_KEY(key, value, container)
        if (!json_is_string(value))
            return false;
    return true;
}

/* Drops the nulls that Go writes for absent fields, and checks the types of the fields that we use. */
static int take_runtime_config(const json_t *document, const char *machine, struct image *image, struct error *err)
{
    static const struct {
        const char *key;
        json_type type;
        bool of_strings;
    } fields[] = {
        { "Env", JSON_ARRAY, true },   { "Entrypoint", JSON_ARRAY, true },
        { "Cmd", JSON_ARRAY, true },   { "Labels", JSON_OBJECT, true },
        { "User", JSON_STRING },       { "WorkingDir", JSON_STRING },
        { "StopSignal", JSON_STRING }, { "ExposedPorts", JSON_OBJECT },
        { "Volumes", JSON_OBJECT },
    };
    image->config = json_object();
    JSON_EACH_KEY(key, value, json_object_get(document, "config"))
        if (!json_is_null(value))
            json_object_set(image->config, key, value);
    TABLE_EACH(field, fields) {
        const json_t *value = json_object_get(image->config, field->key);
        if (value && (json_typeof(value) != field->type || (field->of_strings && !holds_only_strings(value))))
            return error_set(err, -EINVAL, "%s in its image config has the wrong type", field->key);
    }

    const char *os = json_get_text(document, "os"), *architecture = json_get_text(document, "architecture");
    if ((*os && !streq(os, "linux")) || (*architecture && !is_architecture(machine, architecture)))
        image->foreign = xasprintf("%.32s/%.32s", os, architecture);
    return 0;
}

static int take_layers(const json_t *manifest, const json_t *config, struct image *image, struct error *err)
{
    const json_t *layers = json_object_get(manifest, "layers");
    const json_t *diff_ids = json_object_get(json_object_get(config, "rootfs"), "diff_ids");
    if (json_array_size(layers) > IMAGE_MAX_LAYERS)
        return error_set(err, -E2BIG, "it passes the limit of %d layers", IMAGE_MAX_LAYERS);
    if (json_array_size(layers) != json_array_size(diff_ids))
        return error_set(err, -EINVAL, "its manifest lists %zu layers, but its config lists %zu",
                         json_array_size(layers), json_array_size(diff_ids));

    image->layers = json_array();
    JSON_EACH(descriptor, layers) {
        json_t *layer =
            json_pack("{s:O*, s:O*, s:O*, s:O*}", "digest", json_object_get(descriptor, "digest"), "diffId",
                      json_array_get(diff_ids, descriptor_index), "mediaType", json_object_get(descriptor, "mediaType"),
                      "size", json_object_get(descriptor, "size"));
        json_array_append_new(image->layers, layer);
        int r = manifest_check_layer(layer, err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int take_manifest(const struct document_source *source, const json_t *manifest, struct image *image,
                         struct error *err)
{
    const json_t *descriptor = json_object_get(manifest, "config");
    const char *type = json_get_str(manifest, "artifactType") ?: json_get_text(descriptor, "mediaType");
    if (json_object_get(manifest, "artifactType") ||
        (!streq(type, OCI_CONFIG_TYPE) && !streq(type, DOCKER_CONFIG_TYPE)))
        return error_set(err, -ENOTSUP, "it is an artifact of type \"%.140s\", but a v3 Kit is an ordinary image",
                         type);

    AUTO_JSON json_t *config = NULL;
    int r = load_described(source, BLOB_CONTENT, descriptor, &config, err);
    if (r == 0)
        r = take_runtime_config(config, source->machine ?: host_architecture, image, err);
    return r < 0 ? r : take_layers(manifest, config, image, err);
}

static int descend(const struct document_source *source, const json_t *document, int depth, struct image *image,
                   struct error *err)
{
    bool is_index;
    int r = classify(document, &is_index, err);
    if (r < 0)
        return r;

    /* SPEC-v3 §9.3: the outermost annotations that hold a descriptor, and the manifest's when none do. */
    json_t *annotations = json_object_get(document, "annotations");
    if (!holds_only_strings(annotations))
        return error_set(err, -EINVAL, "one of its annotations is not a string");
    if (!image->annotations && (!is_index || *json_get_text(annotations, DESCRIPTOR_ANNOTATION)))
        image->annotations = json_is_object(annotations) ? json_incref(annotations) : json_object();
    if (!is_index)
        return take_manifest(source, document, image, err);

    if (depth == IMAGE_MAX_INDEX_DEPTH)
        return error_set(err, -ELOOP, "its indexes nest past the limit of %d", IMAGE_MAX_INDEX_DEPTH);
    const json_t *entry;
    AUTO_JSON json_t *child = NULL;
    r = choose_platform(document, source->machine ?: host_architecture, &entry, err);
    if (r == 0)
        r = load_described(source, BLOB_MANIFEST, entry, &child, err);
    return r < 0 ? r : descend(source, child, depth + 1, image, err);
}

int manifest_load(const struct document_source *source, const char *digest, struct image *ret, struct error *err)
{
    AUTO_IMAGE struct image image = { 0 };
    AUTO_JSON json_t *document = NULL;
    int r = check_digest(digest, err);
    if (r == 0)
        r = load_document(source, BLOB_MANIFEST, digest, -1, &document, err);
    if (r == 0)
        r = descend(source, document, 0, &image, err);
    if (r < 0)
        return r;
    image.digest = xstrdup(digest);
    *ret = image;
    image = (struct image){ 0 };
    return 0;
}

struct listing {
    const struct document_source *source;
    json_t *platforms;
    size_t visited;
    json_int_t bytes;
    size_t values;
};

static int load_listed(struct listing *listing, enum blob_kind kind, const json_t *descriptor, json_t **ret,
                       struct error *err)
{
    int r = load_described(listing->source, kind, descriptor, ret, err);
    if (r < 0)
        return r;
    AUTO_FREE char *text = json_canonical(*ret);
    listing->bytes += json_get_int(descriptor, "size");
    listing->values += json_count_values(slice_of(text));
    if (listing->bytes > MAX_LISTED_BYTES || listing->values > JSON_MAX_VALUES)
        return error_set(err, -EFBIG, "its manifests and configs together pass the limit of %d MiB or %d values",
                         MAX_LISTED_BYTES >> 20, JSON_MAX_VALUES);
    return 0;
}

static bool is_attachment(const json_t *entry)
{
    const char *type = json_get_str(entry, "artifactType");
    return (type && !streq(type, OCI_CONFIG_TYPE)) ||
           streq(json_get_str(json_object_get(entry, "platform"), "os"), "unknown");
}

static int list_manifest(struct listing *listing, const json_t *entry, json_t *manifest, json_t *indexes,
                         struct error *err)
{
    const json_t *described = json_object_get(manifest, "config");
    const char *type = json_get_str(described, "mediaType");
    AUTO_JSON json_t *config = NULL;
    int r = streq(type, OCI_CONFIG_TYPE) || streq(type, DOCKER_CONFIG_TYPE)
                ? load_listed(listing, BLOB_CONTENT, described, &config, err)
                : 0;
    if (r == 0)
        json_array_append_new(listing->platforms,
                              json_pack("{sO sO* sO sO* sO}", "digest", json_object_get(entry, "digest"), "listedAs",
                                        json_object_get(entry, "platform"), "manifest", manifest, "config", config,
                                        "indexes", indexes));
    return r;
}

static int list_below(struct listing *listing, const json_t *entry, json_t *document, json_t *indexes,
                      struct error *err)
{
    bool is_index;
    int r = classify(document, &is_index, err);
    if (r < 0 || !is_index)
        return r < 0 ? r : list_manifest(listing, entry, document, indexes, err);
    if (json_array_size(indexes) == IMAGE_MAX_INDEX_DEPTH)
        return error_set(err, -ELOOP, "its indexes nest past the limit of %d", IMAGE_MAX_INDEX_DEPTH);
    AUTO_JSON json_t *above = json_copy(indexes);
    json_array_append(above, document);
    JSON_EACH(next, json_object_get(document, "manifests")) {
        if (is_attachment(next))
            continue;
        if (++listing->visited > MAX_MANIFESTS)
            return error_set(err, -E2BIG, "it passes the limit of %d manifests", MAX_MANIFESTS);
        AUTO_JSON json_t *child = NULL;
        r = load_listed(listing, BLOB_MANIFEST, next, &child, err);
        if (r == 0)
            r = list_below(listing, next, child, above, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int manifest_list_platforms(const struct document_source *source, const char *digest, json_t **ret, struct error *err)
{
    AUTO_JSON json_t *document = NULL, *platforms = json_array(), *indexes = json_array();
    int r = check_digest(digest, err);
    if (r == 0)
        r = load_document(source, BLOB_MANIFEST, digest, -1, &document, err);
    AUTO_JSON json_t *entry = json_pack("{ss*}", "digest", digest);
    if (r == 0)
        r = list_below(&(struct listing){ source, platforms }, entry, document, indexes, err);
    if (r == 0 && ret)
        *ret = take_ptr(&platforms);
    return r;
}
