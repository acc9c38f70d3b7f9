/* Stores the images of a Docker or OCI archive. No name in one is ever used as a path. */
#include "base/alloc.h"
#include "base/env.h"
#include "base/fs.h"
#include "base/message.h"
#include "image/helper/blob.h"
#include "image/helper/encoder.h"
#include "image/helper/image_archive.h"
#include "image/helper/operations.h"
#include "image/helper/unpacker.h"
#include "image/manifest.h"
#include "image/protocol.h"

/* Returns its size, which is 0 at the end of a file. */
static int receive_block(int channel, char block[static ARCHIVE_BLOCK_BYTES], struct error *err)
{
    AUTO_JSON json_t *part = NULL;
    int r = message_receive_reply(channel, UNPACKER_NAME, &part, NULL, err);
    if (r < 0)
        return r;
    size_t size = (size_t)json_get_int(part, "bytes");
    if (size > ARCHIVE_BLOCK_BYTES || read_exact(channel, block, size) < 0)
        return error_set(err, -EPIPE, UNPACKER_NAME " ended early");
    return (int)size;
}

static bool is_plain_tar(struct slice start)
{
    const size_t magic_at = 257;
    return start.len > magic_at + strlen("ustar") && memcmp(start.data + magic_at, "ustar", strlen("ustar")) == 0;
}

static int store_content(int channel, bool compress, json_t **ret, struct error *err)
{
    AUTO_BLOB struct blob blob = BLOB_INIT;
    AUTO_FREE char *block = xmalloc(ARCHIVE_BLOCK_BYTES);
    int r = blob_begin(&blob, err);
    int size = r < 0 ? r : receive_block(channel, block, err);
    if (size < 0)
        return size;
    struct slice bytes = { block, (size_t)size };
    bool is_gzip = size > 1 && memcmp(block, "\x1f\x8b", 2) == 0;
    CLEANUP(encoder_free) struct encoder *encoder = compress && !is_gzip && is_plain_tar(bytes) ? encoder_new() : NULL;
    for (;;) {
        r = encoder ? encoder_add(encoder, bytes, &blob, err) : blob_add(&blob, bytes, err);
        if (r < 0)
            return r;
        if (bytes.len == 0)
            return blob_commit(&blob, is_gzip || encoder ? OCI_LAYER_TYPE "+gzip" : OCI_LAYER_TYPE, ret, err);
        size = receive_block(channel, block, err);
        if (size < 0)
            return size;
        bytes.len = (size_t)size;
    }
}

static const char *plain_name(const char *name)
{
    return after_prefix(name, "./") ?: after_prefix(name, "../") ?: name;
}

/* Fills `members` with {name: a blob's descriptor, or the name that a link leads to}. */
static int store_members(int channel, bool compress, json_t *members, struct error *err)
{
    for (;;) {
        AUTO_JSON json_t *header = NULL;
        int r = message_receive_reply(channel, UNPACKER_NAME, &header, NULL, err);
        const char *name = json_get_str(header, "name"), *link = json_get_str(header, "link");
        if (!name)
            return r;
        json_t *member = link ? json_string(plain_name(link)) : NULL;
        if (!link && (r = store_content(channel, compress, &member, err)) < 0)
            return r;
        json_object_set_new(members, plain_name(name), member);
    }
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

static int load_members(int channel, bool compress, json_t *reply, struct error *err)
{
    AUTO_JSON json_t *members = json_object(), *images = json_array();
    int r = store_members(channel, compress, members, err);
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

int load_split_archive(int channel, json_t *reply, struct error *err)
{
    return load_members(channel, false, reply, err);
}

int operation_load(const json_t *request, json_t *reply, struct error *err)
{
    /* A store keeps its blobs where an OCI layout does. */
    const char *into = json_get_str(request, "into");
    if (into) {
        env_set(ENV_KITBOX_HOME, into);
        json_object_set_new(reply, "layout", json_sprintf("%s/" STORE_FOLDER, into));
    }
    AUTO_WORK struct store_work empty = STORE_WORK_INIT;
    int r = store_work_begin(NULL, &empty, err);
    if (r < 0)
        return r;
    /* The unpacker, under other ids, makes it its root. */
    if (fchmod(empty.dir, 0711) < 0)
        return error_errno(err, "cannot write to the image store");

    struct idmap map;
    idmap_for_host(AGENT_ID, AGENT_ID, &map);
    AUTO_JSON json_t *split = json_pack("{s:s, s:o}", "op", "split", "map", idmap_to_json(&map));
    CLEANUP(unpacker_stop) struct unpacker unpacker = UNPACKER_INIT;
    r = unpacker_start(&unpacker, split, STDIN_FILENO, empty.dir, -1, err);
    return r < 0 ? r : load_members(unpacker.channel, json_get_bool(request, "compress"), reply, err);
}
