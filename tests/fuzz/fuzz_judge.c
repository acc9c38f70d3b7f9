/*
 * The Kit suite on images in a real store. The last image is judged, and may list the others as kits.test/a.
 *
 * Input: images, separated by "^". Each has a line for its runtime config, one for its annotations, and one for its
 * descriptor, where "@@" stands for the digest of the image before. Its layer follows, as entries separated by "|":
 * a kind, a flavour and "PATH>CONTENT", where the content "=" is the descriptor. It lies on those of the images
 * before.
 */
#include "base/digest.h"
#include "base/fs.h"
#include "base/text.h"
#include "fuzz.h"
#include "image/helper/blob.h"
#include "image/manifest.h"
#include "image/writer.h"
#include "judge/judge.h"
#include "scratch.h"

#define ORIGIN "kits.test/a"

enum {
    MAX_IMAGES = 3,
};

static int write_content(void *content, int fd, UNUSED struct error *err)
{
    return write_all(fd, content, strlen(content));
}

static bool write_entries(struct writer *writer, struct slice entries, const char *descriptor)
{
    static const enum entry_kind kinds[] = { ENTRY_FILE, ENTRY_FOLDER, ENTRY_SYMLINK, ENTRY_HARD_LINK };
    static const struct attributes flavours[] = { { 0755 }, { 0644 }, { 0700, AGENT_ID }, { 0750, 0, AGENT_ID } };
    for (struct slice entry; slice_take_field(&entries, '|', &entry);) {
        enum entry_kind kind = kinds[take_choice(&entry, ARRAY_LEN(kinds))];
        struct attributes attributes = flavours[take_choice(&entry, ARRAY_LEN(flavours))];
        AUTO_FREE char *path = take_text(&entry, '>'), *rest = take_text(&entry, '|');
        struct layer_entry added = { path,
                                     kind,
                                     rest,
                                     attributes,
                                     .write_content = write_content,
                                     .context = streq(rest, "=") ? (char *)descriptor : rest };
        struct error err = { 0 };
        if (!succeeded(writer_add(writer, &added, &err), &err))
            return false;
    }
    return true;
}

/* It is put in the store as if it had been unpacked, and has no blob. One that the writer refuses stays absent. */
static json_t *put_layer(struct slice entries, const char *descriptor, const struct idmap *map)
{
    AUTO_FREE char *digest = digest_of(entries);
    json_t *layer =
        json_pack("{ss ss si ss}", "digest", digest, "diffId", digest, "size", 1, "mediaType", OCI_LAYER_TYPE);
    AUTO_FREE char *folder = store_layer_folder(layer, map);
    AUTO_WORK struct store_work work = STORE_WORK_INIT;
    AUTO_CLOSE int files = -1;
    AUTO_BUF struct buf listing = { 0 };
    struct error err = { 0 };
    if (store_layer_begin(folder, map, &work, &files, &err) == -EEXIST)
        return layer;
    AUTO_WRITER struct writer *writer = writer_new(files, false);
    AUTO_CLOSE int inventory = store_layer_create_inventory(&work, &err);
    if (!write_entries(writer, entries, descriptor))
        return layer;
    CHECK(writer_finish(writer, &listing, &err) == 0 && write_all(inventory, listing.data, listing.len) == 0);
    CHECK(store_layer_commit(&work, folder, &err) == 0);
    return layer;
}

static json_t *take_object(struct slice *in)
{
    AUTO_FREE char *text = take_text(in, '\n');
    AUTO_JSON json_t *value = json_loads(text, 0, NULL);
    return json_is_object(value) ? take_ptr(&value) : json_object();
}

static char *take_descriptor(struct slice *in, const char *before)
{
    AUTO_FREE char *text = take_text(in, '\n');
    const char *mark = strstr(text, "@@");
    return mark ? xasprintf("%.*s%s%s", (int)(mark - text), text, before, mark + 2) : take_ptr(&text);
}

/* Returns its digest. */
static char *put_image(struct slice text, const char *before, json_t *layers, const struct idmap *map)
{
    AUTO_JSON json_t *runtime = take_object(&text), *annotations = take_object(&text);
    AUTO_JSON json_t *diff_ids = json_array(), *config = NULL, *manifest = NULL;
    AUTO_FREE char *descriptor = take_descriptor(&text, before);
    struct error err = { 0 };
    json_object_set_new(annotations, DESCRIPTOR_ANNOTATION, json_string(descriptor));
    json_array_append_new(layers, put_layer(text, descriptor, map));
    JSON_EACH(layer, layers)
        json_array_append(diff_ids, json_object_get(layer, "diffId"));

    CHECK(blob_put_json(json_pack("{ss ss sO s{sO}}", "os", "linux", "architecture", host_architecture, "config",
                                  runtime, "rootfs", "diff_ids", diff_ids),
                        OCI_CONFIG_TYPE, &config, &err) == 0);
    CHECK(blob_put_json(json_pack("{si sO sO sO}", "schemaVersion", 2, "config", config, "layers", layers,
                                  "annotations", annotations),
                        OCI_MANIFEST_TYPE, &manifest, &err) == 0);
    const char *digest = json_get_text(manifest, "digest");
    CHECK(store_put_reference(ORIGIN, digest, digest, &err) == 0);
    return xstrdup(digest);
}

static void check_report(const json_t *report)
{
    bool has_error = false;
    JSON_EACH(finding, json_object_get(report, "findings")) {
        AUTO_FREE char *line = judge_describe(report, finding), *shown = text_printable(line);
        CHECK(*json_get_text(finding, "message") && streq(line, shown));
        has_error |= streq(json_get_str(finding, "severity"), "error");
    }
    CHECK(json_get_bool(report, "conforms") == !has_error);
}

void fuzz(struct slice input)
{
    const struct idmap map = { IDMAP_SINGLE, .uid.own = geteuid(), .gid.own = getegid() };
    AUTO_SCRATCH UNUSED int home = scratch_begin();
    AUTO_JSON json_t *layers = json_array(), *report = NULL;
    AUTO_STRV struct strv digests = { 0 };
    struct error err = { 0 };
    strv_add(&digests, "");
    for (struct slice text; digests.len <= MAX_IMAGES && slice_take_field(&input, '^', &text);)
        strv_add_owned(&digests, put_image(text, digests.items[digests.len - 1], layers, &map));

    const struct pull_options offline = { PULL_NEVER, .quiet = true };
    if (succeeded(judge_image(ORIGIN, digests.items[digests.len - 1], &map, &offline, &report, &err), &err))
        check_report(report);
    store_release();
}
