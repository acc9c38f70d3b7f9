/* Finds the patterns that match a host, at a cost that does not grow with the number of other patterns. */
#pragma once

#include "base/json.h"
#include "policy/host.h"

struct host_index {
    struct index_node *nodes;
    size_t count, capacity;
    json_t *ranges;                    /* the text of a range -> its node */
    bool range_bits[ADDRESS_BITS + 1]; /* the lengths that some range has */
};

/* Put this first in whatever is to be found. */
struct index_item {
    struct index_item *next;
};

void host_index_init(struct host_index *index);
/* The items are the caller's. */
void host_index_free(struct host_index *index);
/* The pattern's port plays no part. */
void host_index_add(struct host_index *index, const struct host_pattern *pattern, struct index_item *item);

typedef void index_visitor(const struct index_item *item, void *context);

/* Visits the items of narrower patterns first, and those of one pattern in the order of their adding. */
void host_index_visit(const struct host_index *index, const struct host *host, index_visitor *visit, void *context);
