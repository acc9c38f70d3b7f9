/* Bytes in transit. Unlike struct buf, it drops from the front without moving, and owns no memory when empty. */
#pragma once

#include "base/slice.h"

struct queue {
    char *memory;
    size_t start;
    size_t len;
    size_t capacity;
};

void queue_clear(struct queue *queue);

/* Room for `n` more bytes. Follow with queue_commit() of as many as were written, even if none. */
char *queue_reserve(struct queue *queue, size_t n) __attribute__((returns_nonnull));
void queue_commit(struct queue *queue, size_t n);

void queue_add(struct queue *queue, struct slice bytes);
void queue_drop(struct queue *queue, size_t n);
/* Moving everything into an empty queue copies nothing. */
void queue_move(struct queue *to, struct queue *from, size_t n);

static inline void queue_add_str(struct queue *queue, const char *text)
{
    queue_add(queue, slice_of(text));
}

static inline struct slice queue_slice(const struct queue *queue)
{
    return (struct slice){ queue->memory ? queue->memory + queue->start : "", queue->len };
}
