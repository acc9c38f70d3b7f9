#include "http/queue.h"

#include <assert.h>

#include "base/alloc.h"

/* A request goes through several small queues, which are too large for malloc's fast path. So some are kept. */
enum {
    SMALLEST_CAPACITY = 4096,
    MAX_SPARES = 64,
};

static char *spares[MAX_SPARES];
static size_t spare_count;

static char *allocate(size_t capacity)
{
    if (capacity == SMALLEST_CAPACITY && spare_count > 0)
        return spares[--spare_count];
    return xmalloc(capacity);
}

void queue_clear(struct queue *queue)
{
    /* Any queue may have held a request with its secret. */
    if (queue->memory)
        explicit_bzero(queue->memory, queue->start + queue->len);
    if (queue->capacity == SMALLEST_CAPACITY && spare_count < MAX_SPARES)
        spares[spare_count++] = queue->memory;
    else
        free(queue->memory);
    *queue = (struct queue){ 0 };
}

char *queue_reserve(struct queue *queue, size_t n)
{
    if (!queue->memory || n > queue->capacity - queue->start - queue->len) {
        size_t len = queue->len;
        size_t capacity = MAX(len + MAX(n, len), SMALLEST_CAPACITY);
        char *memory = allocate(capacity);
        memcpy(memory, queue_slice(queue).data, len);
        queue_clear(queue);
        *queue = (struct queue){ .memory = memory, .len = len, .capacity = capacity };
    }
    return queue->memory + queue->start + queue->len;
}

void queue_commit(struct queue *queue, size_t n)
{
    assert(n <= queue->capacity - queue->start - queue->len);
    queue->len += n;
    if (queue->len == 0)
        queue_clear(queue);
}

void queue_add(struct queue *queue, struct slice bytes)
{
    if (bytes.len == 0)
        return;
    memcpy(queue_reserve(queue, bytes.len), bytes.data, bytes.len);
    queue->len += bytes.len;
}

void queue_drop(struct queue *queue, size_t n)
{
    assert(n <= queue->len);
    queue->start += n;
    queue->len -= n;
    if (queue->len == 0)
        queue_clear(queue);
}

void queue_move(struct queue *to, struct queue *from, size_t n)
{
    assert(n <= from->len);
    if (!to->memory && n == from->len) {
        *to = *from;
        *from = (struct queue){ 0 };
        return;
    }
    queue_add(to, (struct slice){ queue_slice(from).data, n });
    queue_drop(from, n);
}
