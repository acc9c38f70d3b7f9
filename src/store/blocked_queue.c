#include "store/blocked_queue.h"

#include <sys/file.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "store/paths.h"

enum {
    QUEUE_FORMAT = 1,
    FILE_LIMIT = 4 << 20,
};

void blocked_queue_free(struct blocked_queue *queue)
{
    json_decref(queue->entries);
    *queue = (struct blocked_queue){ 0 };
}

bool blocked_queue_exists(int dir)
{
    return faccessat(dir, BLOCKED_QUEUE_FILE, F_OK, 0) == 0;
}

int blocked_queue_lock(int dir, bool waits, struct error *err)
{
    AUTO_CLOSE int lock = openat(dir, BLOCKED_QUEUE_LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0 || flock(lock, waits ? LOCK_EX : LOCK_EX | LOCK_NB) < 0)
        return error_errno(err, "cannot lock the queue of blocked requests");
    return take_fd(&lock);
}

int blocked_queue_load(int dir, struct blocked_queue *ret, struct error *err)
{
    AUTO_BUF struct buf text = { 0 };
    int r = read_file_at(dir, BLOCKED_QUEUE_FILE, FILE_LIMIT, &text);
    if (r < 0 && r != -ENOENT)
        return error_code(err, r, "cannot read the queue of blocked requests");
    AUTO_JSON json_t *stored = json_loads(buf_str(&text), 0, NULL);
    if (json_get_int(stored, "format") > QUEUE_FORMAT)
        return error_set(err, -ENOTSUP, "the queue of blocked requests is from a newer kitbox; upgrade kitbox");

    json_t *entries = json_object_get(stored, "entries");
    ret->entries = json_is_array(entries) ? json_incref(entries) : json_array();
    ret->missed = json_get_int(stored, "missed");
    return 0;
}

int blocked_queue_store(int dir, const struct blocked_queue *queue, struct error *err)
{
    AUTO_JSON json_t *stored =
        json_pack("{s:i, s:I, s:O}", "format", QUEUE_FORMAT, "missed", queue->missed, "entries", queue->entries);
    AUTO_FREE char *text = json_canonical(stored);
    int r = replace_file_at(dir, BLOCKED_QUEUE_FILE, slice_of(text), 0600, false);
    return r < 0 ? error_code(err, r, "cannot write the queue of blocked requests") : 0;
}
