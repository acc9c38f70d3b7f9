/*
 * A refusal is stored at once, so that it can be listed as soon as the client has heard of it. Storing rewrites the
 * queue, and a sandbox can be refused thousands of times a second. So past a burst, refusals wait in a batch of bounded
 * size, which is stored a few times a second, and whenever it is full.
 */
#include "supervisor/blocked.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "sandbox/blocked/queue.h"
#include "sandbox/network/attempt.h"
#include "supervisor/blocked_news.h"
#include "supervisor/service_watch.h"

enum {
    BURST = 100,
    STORE_EVERY_MS = 250,
    BATCH_LIMIT = 2 * QUEUE_MAX_WAITING,
    EVENT_BYTES = 8 << 10,
};

struct blocked {
    uv_loop_t *loop;
    const struct sandbox *sandbox;
    int dir;
    json_t *batch; /* the text of an event without its count -> {event, count} */
    json_int_t missed;
    int64_t paid_until; /* each store moves this on; it may run a burst ahead of the clock */
    struct watch *timer;
    bool has_complained;
};

struct blocked *blocked_open(uv_loop_t *loop, const struct sandbox *sandbox, int dir)
{
    struct blocked *blocked = xmalloc(sizeof *blocked);
    *blocked = (struct blocked){ .loop = loop, .sandbox = sandbox, .dir = dir, .batch = json_object() };
    return blocked;
}

static int store_batch(const struct blocked *blocked, struct strv *new_ids, struct error *err)
{
    AUTO_CLOSE int lock = blocked_queue_lock(blocked->dir, false, err);
    if (lock < 0)
        return lock;
    AUTO_BLOCKED_QUEUE struct blocked_queue queue = { 0 };
    int r = blocked_queue_load(blocked->dir, &queue, err);
    if (r < 0)
        return r;

    AUTO_NEED_JUDGE struct need_judge judge = { .sandbox = blocked->sandbox, .is_own_address = attempt_is_own_address };
    bool has_changed = queue_prune(&queue, &judge) || blocked->missed > 0;
    queue.missed = MIN(queue.missed, INT32_MAX) + blocked->missed;
    JSON_EACH_KEY(key, held, blocked->batch) {
        const json_t *event = json_object_get(held, "event");
        struct need need;
        if (need_from_event(&judge, event, streq(json_get_str(event, "phase"), "install"), &need))
            has_changed |= queue_add(&queue, &judge, &need, json_get_int(held, "count"), new_ids);
    }
    return has_changed ? blocked_queue_store(blocked->dir, &queue, err) : 0;
}

/* False if a command holds the queue. We never wait for one, since the user may have suspended it. */
static bool flush(struct blocked *blocked)
{
    blocked->paid_until = MAX(blocked->paid_until, monotonic_ms()) + STORE_EVERY_MS;
    AUTO_ERROR struct error err = { 0 };
    AUTO_STRV struct strv new_ids = { 0 };
    int r = store_batch(blocked, &new_ids, &err);
    if (r == -EAGAIN)
        return false;
    if (r < 0 && !blocked->has_complained)
        error_print(&err);
    blocked->has_complained = r < 0;
    if (r == 0)
        blocked_news_add(blocked->loop, blocked->sandbox, &new_ids);
    json_object_clear(blocked->batch);
    blocked->missed = 0;
    return true;
}

static void on_due(void *context)
{
    struct blocked *blocked = context;
    watch_close(&blocked->timer);
    if (!flush(blocked))
        blocked->timer = watch_timer(blocked->loop, STORE_EVERY_MS, on_due, blocked);
}

static void hold(struct blocked *blocked, const json_t *event, const char *phase)
{
    static const char *const keys[] = { "wants", "host", "port", "method", "path", "judgedHost", "judgedMethod" };
    AUTO_JSON json_t *kept = json_pack("{s:s}", "phase", phase);
    TABLE_EACH(key, keys)
        if (json_is_string(json_object_get(event, *key)) || json_is_integer(json_object_get(event, *key)))
            json_object_set(kept, *key, json_object_get(event, *key));
    AUTO_FREE char *text = json_canonical(kept);
    json_int_t count = MAX(1, MIN(json_get_int(event, "count"), INT32_MAX));

    json_t *held = json_object_get(blocked->batch, text);
    if (held)
        json_object_set_new(held, "count", json_integer(MIN(json_get_int(held, "count") + count, INT32_MAX)));
    else if (json_object_size(blocked->batch) < BATCH_LIMIT && strlen(text) <= EVENT_BYTES)
        json_object_set_new(blocked->batch, text, json_pack("{s:O, s:I}", "event", kept, "count", count));
    else
        blocked->missed = MIN(blocked->missed + count, INT32_MAX);
}

void blocked_note(struct blocked *blocked, const json_t *event, const char *phase)
{
    if (!json_get_str(event, "wants"))
        return;
    /* Many paths of one host take a single entry, so they must not use up the room of other refusals. */
    if (json_object_size(blocked->batch) == BATCH_LIMIT && blocked->missed == 0)
        flush(blocked);
    hold(blocked, event, phase);
    if (blocked->timer)
        return;
    bool is_within_burst = blocked->paid_until - monotonic_ms() < (int64_t)BURST * STORE_EVERY_MS;
    if (!is_within_burst || !flush(blocked))
        blocked->timer = watch_timer(blocked->loop, STORE_EVERY_MS, on_due, blocked);
}

void blocked_close(struct blocked *blocked)
{
    watch_close(&blocked->timer);
    if (json_object_size(blocked->batch) > 0)
        flush(blocked);
    blocked_news_end();
    json_decref(blocked->batch);
    free(blocked);
}
