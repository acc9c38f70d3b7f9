/* The confined unpacker. One thread decompresses and hashes into a ring of blocks; the other writes files. */
#include <pthread.h>
#include <semaphore.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "image/helper/confine.h"
#include "image/helper/decoder.h"
#include "image/helper/hasher.h"
#include "image/helper/operations.h"
#include "image/helper/tar.h"
#include "image/protocol.h"

enum {
    BLOCK_BYTES = 256 << 10,
    BLOCK_COUNT = 32,
};

struct block {
    ssize_t len; /* 0 at the end, or a negative errno */
    char data[BLOCK_BYTES];
};

struct ring {
    sem_t filled, emptied;
    /* The decompressing thread's, until it has handed over its last block. */
    struct hasher hasher;
    struct error err;
    uint64_t limit;
    /* The writing thread's. */
    const struct block *held;
    size_t taken;

    struct block blocks[BLOCK_COUNT];
};

static void *decompress(void *context)
{
    struct ring *ring = context;
    AUTO_DECODER struct decoder *decoder = decoder_new(APPLY_BLOB_FD);
    uint64_t total = 0;
    for (size_t index = 0;; index++) {
        struct block *block = &ring->blocks[index % BLOCK_COUNT];
        TEMP_FAILURE_RETRY(sem_wait(&ring->emptied));
        ssize_t len = decoder_read(decoder, block->data, BLOCK_BYTES, &ring->err);
        if (len > 0) {
            hasher_add(&ring->hasher, (struct slice){ block->data, (size_t)len });
            total += (uint64_t)len;
        }
        block->len = len = total > ring->limit ? expansion_error(ring->limit, &ring->err) : len;
        sem_post(&ring->filled);
        if (len <= 0)
            return NULL;
    }
}

static int next_block(void *context, struct slice *ret, struct error *err)
{
    struct ring *ring = context;
    if (!ring->held || ring->held->len > 0) {
        if (ring->held)
            sem_post(&ring->emptied);
        TEMP_FAILURE_RETRY(sem_wait(&ring->filled));
        ring->held = &ring->blocks[ring->taken++ % BLOCK_COUNT];
    }
    if (ring->held->len < 0)
        return error_set(err, (int)ring->held->len, "%s", ring->err.message);
    *ret = (struct slice){ ring->held->data, (size_t)ring->held->len };
    return 0;
}

static int write_layer(struct ring *ring, bool set_owners, struct error *err)
{
    AUTO_WRITER struct writer *writer = writer_new(APPLY_FILES_FD, set_owners);
    int r = tar_apply(&(struct tar_input){ next_block, ring, ring->limit }, writer, err);
    /* The diffId also covers whatever follows the archive's end marker. */
    for (struct slice rest = { .len = 1 }; r == 0 && rest.len > 0;)
        r = next_block(ring, &rest, err);

    AUTO_BUF struct buf inventory = { 0 };
    if (r == 0)
        r = writer_finish(writer, &inventory, err);
    if (r < 0)
        return r;
    r = write_all(APPLY_INVENTORY_FD, inventory.data, inventory.len);
    return r < 0 ? error_code(err, r, "cannot write its inventory") : 0;
}

int operation_apply(const json_t *request, json_t *reply, struct error *err)
{
    static struct ring ring;
    struct idmap map;
    idmap_from_json(json_object_get(request, "map"), &map);
    ring.limit = expansion_limit((uint64_t)json_get_int(request, "size"));
    sem_init(&ring.filled, 0, 0);
    sem_init(&ring.emptied, 0, BLOCK_COUNT);
    hasher_start(&ring.hasher); /* while OpenSSL can still read its settings */
    umask(0);

    int r = confine_to_layer(APPLY_FILES_FD, &map, MAY_WRITE, err);
    if (r < 0)
        return r;
    pthread_t thread;
    r = pthread_create(&thread, NULL, decompress, &ring);
    if (r != 0)
        return error_code(err, -r, "cannot start a thread");
    r = write_layer(&ring, map.kind != IDMAP_SINGLE, err);
    if (r < 0)
        return r;
    pthread_join(thread, NULL);

    AUTO_FREE char *diff_id = hasher_finish(&ring.hasher);
    json_object_set_new(reply, "diffId", json_string(diff_id));
    return 0;
}
