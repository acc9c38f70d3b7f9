#include "image/helper/layer.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/message.h"
#include "base/process.h"
#include "image/helper/hasher.h"
#include "image/helper/unpacker.h"
#include "image/layout.h"
#include "image/protocol.h"
#include "image/store.h"

#define NEW_BLOB "blob"

enum {
    PIPE_BYTES = 1 << 20,
    COPY_BYTES = 256 << 10,
    WRITEBACK_BYTES = 4 << 20,
};

/* The blob on its way to an unpacker. */
struct feed {
    struct unpacker unpacker;
    int input;
    bool found_damage; /* it has ended early, and `damage` says why */
    struct error damage;
};

struct transfer {
    const char *digest;
    uint64_t size, received, written_back;
    _Atomic uint64_t *progress;
    struct hasher hasher;
    struct feed *feed;
    int copy; /* -1 when the blob is read from the store */
};

static void feed_stop(struct feed *feed)
{
    close_fd(&feed->input);
    unpacker_stop(&feed->unpacker);
    error_clear(&feed->damage);
}

static int feed_start(struct feed *feed, int files, int inventory, const json_t *request, struct error *err)
{
    AUTO_CLOSE int their_input = -1;
    int r = make_pipe(&their_input, &feed->input, err);
    if (r < 0)
        return r;
    fcntl(feed->input, F_SETPIPE_SZ, PIPE_BYTES);
    return unpacker_start(&feed->unpacker, request, their_input, files, inventory, err);
}

/* Damaged data is no failure yet: the rest of the blob will show whether a wrong digest is the real cause. */
static int feed_add(struct feed *feed, struct slice bytes, struct error *err)
{
    if (feed->found_damage || write_all(feed->input, bytes.data, bytes.len) == 0)
        return 0;
    int r = message_receive_reply(feed->unpacker.channel, UNPACKER_NAME, NULL, NULL, &feed->damage);
    feed->found_damage = r == -EBADMSG;
    return feed->found_damage ? 0 : error_set(err, r, "%s", feed->damage.message ?: UNPACKER_NAME " ended early");
}

static int feed_finish(struct feed *feed, const char *diff_id, struct error *err)
{
    if (feed->found_damage)
        return error_set(err, -EBADMSG, "%s", feed->damage.message);
    close_fd(&feed->input);
    AUTO_JSON json_t *reply = NULL;
    int r = message_receive_reply(feed->unpacker.channel, UNPACKER_NAME, &reply, NULL, err);
    feed_stop(feed);
    if (r == 0 && (r = verify_digest(diff_id, json_get_text(reply, "diffId"), err)) < 0)
        return error_wrap(err, r, "it is not the layer that the image config's diff_ids name");
    return r;
}

static int take_bytes(void *context, struct slice bytes, struct error *err)
{
    struct transfer *transfer = context;
    *transfer->progress = transfer->received += bytes.len;
    if (transfer->received > transfer->size)
        return verify_size(transfer->digest, transfer->size, transfer->received, err);

    int r = feed_add(transfer->feed, bytes, err);
    hasher_add(&transfer->hasher, bytes);
    if (r < 0 || transfer->copy < 0)
        return r;

    r = write_all(transfer->copy, bytes.data, bytes.len);
    if (r < 0)
        return error_code(err, r, "cannot write to the image store");
    /* The disk starts now on what the layer's commit would otherwise wait for. */
    if (transfer->received - transfer->written_back >= WRITEBACK_BYTES) {
        sync_file_range(transfer->copy, (off_t)transfer->written_back, 0, SYNC_FILE_RANGE_WRITE);
        transfer->written_back = transfer->received;
    }
    return 0;
}

static int take_file(int fd, struct transfer *transfer, struct error *err)
{
    AUTO_FREE char *buffer = xmalloc(COPY_BYTES);
    for (;;) {
        ssize_t n = TEMP_FAILURE_RETRY(read(fd, buffer, COPY_BYTES));
        if (n <= 0)
            return n < 0 ? error_errno(err, "cannot read it") : 0;
        int r = take_bytes(transfer, (struct slice){ buffer, (size_t)n }, err);
        if (r < 0)
            return r;
    }
}

static int verify(struct transfer *transfer, struct error *err)
{
    AUTO_FREE char *actual = hasher_finish(&transfer->hasher);
    int r = verify_digest(transfer->digest, actual, err);
    return r < 0 ? r : verify_size(transfer->digest, transfer->size, transfer->received, err);
}

static int take_stored(int fd, struct transfer *transfer, struct error *err)
{
    /* All of it is read, so that an image which lies about a blob's size cannot have the blob dropped. */
    uint64_t stated = transfer->size;
    transfer->size = UINT64_MAX;
    int r = take_file(fd, transfer, err);
    transfer->size = transfer->received;
    if (r == 0 && verify(transfer, err) < 0) {
        store_drop_blob(transfer->digest);
        return error_wrap(err, -ESTALE, "the store's copy is damaged");
    }
    return r < 0 ? r : verify_size(transfer->digest, stated, transfer->received, err);
}

static int take_from_origin(const struct blob_origin *origin, struct transfer *transfer, struct error *err)
{
    if (origin->registry)
        return registry_get_blob(origin->registry, transfer->digest, &(struct http_sink){ take_bytes, transfer }, err);
    if (!origin->layout)
        return error_set(err, -ENOENT, "not in the store, and pulling is off; fetch the image with: kitbox kit pull");
    AUTO_CLOSE int fd = layout_open_blob(origin->layout, transfer->digest, err);
    return fd < 0 ? fd : take_file(fd, transfer, err);
}

static int take_blob(const struct blob_origin *origin, const struct store_work *work, struct transfer *transfer,
                     struct error *err)
{
    AUTO_CLOSE int stored = store_open_blob(transfer->digest);
    if (stored >= 0)
        return take_stored(stored, transfer, err);

    AUTO_CLOSE int copy = openat(work->dir, NEW_BLOB, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (copy < 0)
        return error_errno(err, "cannot write to the image store");
    transfer->copy = copy;
    int r = take_from_origin(origin, transfer, err);
    return r < 0 ? r : verify(transfer, err);
}

int layer_fetch(const json_t *layer, const struct blob_origin *origin, const struct idmap *map,
                _Atomic uint64_t *progress, struct error *err)
{
    AUTO_FREE char *folder = store_layer_folder(layer, map);
    AUTO_WORK struct store_work work = STORE_WORK_INIT;
    AUTO_CLOSE int files = -1;
    int r = store_layer_begin(folder, map, &work, &files, err);
    if (r < 0)
        return r == -EEXIST ? 0 : r;
    AUTO_CLOSE int inventory = store_layer_create_inventory(&work, err);
    if (inventory < 0)
        return inventory;

    CLEANUP(feed_stop) struct feed feed = { .unpacker = UNPACKER_INIT, .input = -1 };
    AUTO_JSON json_t *request =
        json_pack("{s:s, s:O, s:o}", "op", "apply", "size", json_object_get(layer, "size"), "map", idmap_to_json(map));
    r = feed_start(&feed, files, inventory, request, err);
    if (r < 0)
        return r;

    struct transfer transfer = {
        .digest = json_get_text(layer, "digest"),
        .size = (uint64_t)json_get_int(layer, "size"),
        .feed = &feed,
        .copy = -1,
    };
    transfer.progress = progress;
    hasher_start(&transfer.hasher);
    r = take_blob(origin, &work, &transfer, err);
    hasher_free(&transfer.hasher);
    if (r == 0)
        r = feed_finish(&feed, json_get_text(layer, "diffId"), err);
    if (r == 0 && transfer.copy >= 0)
        r = store_commit_blob(&work, NEW_BLOB, transfer.digest, err);
    return r < 0 ? r : store_layer_commit(&work, folder, err);
}
