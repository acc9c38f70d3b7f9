#include "sandbox/blocked/queue.h"

#include "base/alloc.h"
#include "base/text.h"
#include "policy/dns_prefix.h"
#include "sandbox/blocked/stored.h"

enum {
    ID_BYTES = 4,
};

static bool same_value(const json_t *a, const json_t *b, const char *key)
{
    const json_t *first = json_object_get(a, key), *second = json_object_get(b, key);
    return first == second || json_equal(first, second);
}

static bool same_place(const json_t *a, const json_t *b)
{
    return same_value(a, b, "host") && same_value(a, b, "port");
}

static bool is_dismissed(const json_t *entry)
{
    return json_get_bool(entry, "dismissed");
}

static bool is_request(const json_t *entry)
{
    return json_object_get(entry, "method") != NULL;
}

static json_t *find_equal(const struct blocked_queue *queue, const json_t *wanted)
{
    JSON_EACH(entry, queue->entries)
        if (same_place(entry, wanted) && same_value(entry, wanted, "kind") && same_value(entry, wanted, "method") &&
            same_value(entry, wanted, "path") && same_value(entry, wanted, "address"))
            return entry;
    return NULL;
}

json_t *queue_find(const struct blocked_queue *queue, const char *id)
{
    JSON_EACH(entry, queue->entries)
        if (streq(json_get_str(entry, "id"), id))
            return entry;
    return NULL;
}

/* For the entry of a DNS query: one of a connection to that name, whose rule would answer the query too. Else null. */
static const json_t *find_connection_for(const struct blocked_queue *queue, const json_t *entry)
{
    struct need need;
    if (json_get_int(entry, "port") != 0 || !need_decode(entry, &need))
        return NULL;
    struct host base = dns_prefix_is_known(&need.host) ? dns_prefix_remove(&need.host) : need.host;
    JSON_EACH(other, queue->entries) {
        const char *host = json_get_str(other, "host");
        if (json_get_int(other, "port") != 0 && (streq(host, need.host.name) || streq(host, base.name)))
            return other;
    }
    return NULL;
}

static size_t count_entries(const struct blocked_queue *queue, bool dismissed)
{
    size_t count = 0;
    JSON_EACH(entry, queue->entries)
        count += is_dismissed(entry) == dismissed;
    return count;
}

static size_t count_requests_to(const struct blocked_queue *queue, const json_t *place, bool with_dismissed)
{
    size_t count = 0;
    JSON_EACH(entry, queue->entries)
        count += is_request(entry) && same_place(entry, place) && (with_dismissed || !is_dismissed(entry));
    return count;
}

/* The id is random, so that the sandbox can neither know one nor make a second request that has it. */
static void append(struct blocked_queue *queue, json_t *entry)
{
    AUTO_FREE char *id = text_random_hex(ID_BYTES);
    while (queue_find(queue, id))
        text_replace(&id, text_random_hex(ID_BYTES));
    json_object_set_new(entry, "id", json_string(id));
    json_object_set_new(entry, "count", json_integer(0));
    json_object_set_new(entry, "first", json_integer(time(NULL)));
    json_object_set_new(entry, "last", json_integer(time(NULL)));
    json_array_append(queue->entries, entry);
}

static json_int_t add_counts(json_int_t a, json_int_t b)
{
    return MIN(MIN(a, INT32_MAX) + b, INT32_MAX);
}

/* The entry that stands for `need`: one of the queue's, or one that has no id yet. */
static json_t *entry_for(const struct blocked_queue *queue, struct need_judge *judge, const struct need *need)
{
    AUTO_JSON json_t *exact = need_encode(need);
    json_t *known = find_equal(queue, exact);
    if (known || need->kind != NEED_REQUEST)
        return json_incref(known ?: exact);

    struct need host = need_whole_host(need);
    AUTO_JSON json_t *whole = need_encode(&host);
    known = find_equal(queue, whole);
    if (is_dismissed(known))
        return json_incref(known);
    bool folds = count_requests_to(queue, exact, true) >= QUEUE_REQUESTS_TO_FOLD && need_can_be_met(judge, &host);
    return json_incref(folds ? known ?: whole : exact);
}

static bool has_room_for(const struct blocked_queue *queue, const json_t *entry)
{
    if (is_request(entry) && count_requests_to(queue, entry, false) >= QUEUE_REQUESTS_BOUNDED)
        return false;
    return count_entries(queue, false) < QUEUE_MAX_WAITING;
}

bool queue_add(struct blocked_queue *queue, struct need_judge *judge, const struct need *need, json_int_t count,
               struct strv *new_ids)
{
    AUTO_JSON json_t *entry = entry_for(queue, judge, need);
    if (!queue_awaits_answer(queue, entry))
        return false;
    if (!json_object_get(entry, "id")) {
        if (!has_room_for(queue, entry)) {
            queue->missed = add_counts(queue->missed, count);
            return true;
        }
        append(queue, entry);
        strv_add(new_ids, json_get_text(entry, "id"));
    }
    json_object_set_new(entry, "count", json_integer(add_counts(json_get_int(entry, "count"), count)));
    json_object_set_new(entry, "last", json_integer(time(NULL)));
    if (!need->installing)
        json_object_set_new(entry, "phase", json_string("runtime"));
    return true;
}

static bool is_stale(struct need_judge *judge, const json_t *entry)
{
    struct need need;
    if (!json_get_str(entry, "id") || !need_decode(entry, &need) || need_is_met(judge, &need))
        return true;
    /* The dismissal of a whole host also silences one that Kits bound, which can never be allowed whole. */
    return !is_dismissed(entry) && !need_can_be_met(judge, &need);
}

bool queue_prune(struct blocked_queue *queue, struct need_judge *judge)
{
    size_t before = json_array_size(queue->entries);
    for (size_t i = before; i-- > 0;)
        if (is_stale(judge, json_array_get(queue->entries, i)))
            json_array_remove(queue->entries, i);
    if (json_array_size(queue->entries) == before)
        return false;
    queue->missed = 0;
    return true;
}

void queue_prune_stored(const struct sandbox *sandbox)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_CLOSE int dir = stored_queue_open_dir(sandbox, &ignored);
    if (dir < 0 || !blocked_queue_exists(dir))
        return;
    AUTO_CLOSE int lock = blocked_queue_lock(dir, true, &ignored);
    AUTO_BLOCKED_QUEUE struct blocked_queue queue = { 0 };
    AUTO_NEED_JUDGE struct need_judge judge = { .sandbox = sandbox };
    if (lock >= 0 && blocked_queue_load(dir, &queue, &ignored) == 0 && queue_prune(&queue, &judge))
        blocked_queue_store(dir, &queue, &ignored);
}

bool queue_awaits_answer(const struct blocked_queue *queue, const json_t *entry)
{
    return !is_dismissed(entry) && !find_connection_for(queue, entry);
}

static void forget_oldest_dismissed(struct blocked_queue *queue)
{
    size_t count = count_entries(queue, true);
    for (size_t i = 0; count > QUEUE_MAX_DISMISSED;) {
        if (is_dismissed(json_array_get(queue->entries, i))) {
            json_array_remove(queue->entries, i);
            count--;
        } else {
            i++;
        }
    }
}

/* It goes to the end, since the first dismissed entry is the first to be forgotten. */
static void dismiss(struct blocked_queue *queue, json_t *entry)
{
    json_object_set_new(entry, "dismissed", json_true());
    json_array_append(queue->entries, entry);
    size_t index = 0;
    while (json_array_get(queue->entries, index) != entry)
        index++;
    json_array_remove(queue->entries, index);
}

static void dismiss_whole_host(struct blocked_queue *queue, const struct need *need)
{
    struct need host = need_whole_host(need);
    AUTO_JSON json_t *whole = need_encode(&host);
    if (!find_equal(queue, whole))
        append(queue, whole);
    AUTO_JSON json_t *entries = json_copy(queue->entries);
    JSON_EACH(entry, entries)
        if (same_place(entry, whole))
            dismiss(queue, entry);
}

void queue_dismiss(struct blocked_queue *queue, json_t *entry, bool whole_host)
{
    struct need need;
    dismiss(queue, entry);
    if (whole_host && need_decode(entry, &need) && (need.kind == NEED_REQUEST || need.kind == NEED_HOST))
        dismiss_whole_host(queue, &need);
    /* A query that is not listed would otherwise keep its place in the queue for ever. */
    AUTO_JSON json_t *entries = json_copy(queue->entries);
    JSON_EACH(query, entries)
        if (!is_dismissed(query) && is_dismissed(find_connection_for(queue, query)))
            dismiss(queue, query);
    forget_oldest_dismissed(queue);
    queue->missed = 0;
}
