/* Log entries wait briefly, so that a burst costs one write and a run of equal ones costs one line. */
#include "proxy/events.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fs.h"
#include "base/log_rate.h"
#include "base/text.h"
#include "proxy/conn.h"
#include "wire/proxy.h"

enum {
    BACKLOG_BYTES = 1 << 20,
    LOGGED_TEXT_BYTES = 2048,
};

enum text_key {
    HOST,
    METHOD,
    PATH,
    RULE,
    KIT,
    REASON,
    REMEDY,
    WANTS,
    JUDGED_HOST,
    JUDGED_METHOD,
    TEXT_COUNT
};

struct entry {
    bool allowed;
    uint16_t port;
    struct slice text[TEXT_COUNT];
};

static struct task task;
static struct conn *conn;
static struct log_rate rate;
static json_int_t dropped;

/* The latest entry, which is not in the queue yet. */
static struct {
    struct entry entry;
    char storage[TEXT_COUNT * LOGGED_TEXT_BYTES];
    json_int_t count;
    json_int_t time;
} held;

static int add_bytes(const char *data, size_t len, UNUSED void *context)
{
    queue_add(&conn->out, (struct slice){ data, len });
    return 0;
}

static void enqueue(json_t *event)
{
    json_dump_callback(event, add_bytes, NULL, JSON_COMPACT);
    queue_add_str(&conn->out, "\n");
    json_decref(event);
}

static json_t *printable_string(struct slice text)
{
    AUTO_FREE char *raw = slice_dup(text);
    AUTO_FREE char *printable = text_printable(raw);
    return json_string(printable);
}

static bool is_backed_up(void)
{
    return conn_unsent(conn) > BACKLOG_BYTES;
}

static void release_held(void)
{
    static const char *const keys[TEXT_COUNT] = { "host",   "method", "path",  "rule",       "kit",
                                                  "reason", "remedy", "wants", "judgedHost", "judgedMethod" };
    json_int_t count = held.count;
    held.count = 0;
    if (count == 0)
        return;
    if (is_backed_up() || !log_rate_admits(&rate, held.entry.allowed, held.entry.text[HOST], held.entry.port)) {
        dropped += count;
        return;
    }

    json_t *event = json_pack("{s:s, s:I, s:s, s:i, s:I}", "event", "log", "time", held.time, "decision",
                              held.entry.allowed ? "allow" : "deny", "port", held.entry.port, "count", count);
    for (size_t i = 0; i < TEXT_COUNT; i++)
        if (held.entry.text[i].len > 0)
            json_object_set_new(event, keys[i], printable_string(held.entry.text[i]));
    enqueue(event);
}

static void flush(UNUSED struct task *unused)
{
    task_clear_timeout(&task);
    release_held();
    if (dropped > 0 && !is_backed_up()) {
        enqueue(json_pack("{s:s, s:I}", "event", "dropped", "count", dropped));
        dropped = 0;
    }
    conn_flush(conn);
}

static bool repeats_held(const struct entry *entry)
{
    if (held.count == 0 || held.entry.allowed != entry->allowed || held.entry.port != entry->port)
        return false;
    for (size_t i = 0; i < TEXT_COUNT; i++)
        if (!slice_equal(held.entry.text[i], entry->text[i]))
            return false;
    return true;
}

static void hold(const struct entry *entry)
{
    held.time = realtime_ms();
    held.entry = *entry;
    char *unused = held.storage;
    for (size_t i = 0; i < TEXT_COUNT; i++) {
        held.entry.text[i].data = unused;
        unused = mempcpy(unused, entry->text[i].data ?: "", entry->text[i].len);
    }
}

static void record(struct entry *entry, const struct target *target, const struct http_head *request)
{
    entry->port = target->port;
    entry->text[HOST] = slice_of(target->host.name);
    if (request) {
        struct slice path = request->path; /* a query may hold a secret */
        entry->text[METHOD] = request->method;
        slice_take_field(&path, '?', &entry->text[PATH]);
    }
    for (size_t i = 0; i < TEXT_COUNT; i++)
        entry->text[i].len = MIN(entry->text[i].len, LOGGED_TEXT_BYTES);

    if (!repeats_held(entry)) {
        release_held();
        hold(entry);
    }
    held.count++;
    if (!entry->allowed || entry->text[REMEDY].len > 0 || !conn_has_room(conn))
        flush(&task);
    else if (!task_has_timeout(&task))
        task_set_timeout(&task, PROXY_LOG_DELAY_MS);
}

void events_log_allowed(const struct target *target, const struct http_head *request, const struct verdict *verdict)
{
    struct entry entry = { .allowed = true };
    entry.text[RULE] = slice_of(verdict->rule);
    entry.text[KIT] = slice_of(verdict->kit ?: "");
    record(&entry, target, request);
}

void events_log_unread(const struct target *target, const struct verdict *verdict, const char *reason)
{
    struct entry entry = { .allowed = true };
    entry.text[RULE] = slice_of(verdict->rule);
    entry.text[KIT] = slice_of(verdict->kit ?: "");
    entry.text[REASON] = slice_of(reason);
    record(&entry, target, NULL);
}

void events_log_masked(const struct target *target, const struct http_head *request)
{
    struct entry entry = { .allowed = true };
    entry.text[RULE] = slice_of("secret masked");
    entry.text[REASON] = slice_of("the answer held a secret, which the sandbox got as stars");
    record(&entry, target, request);
}

void events_log_refusal(const struct target *target, const struct http_head *request, const struct refusal *refusal)
{
    struct entry entry = { .allowed = refusal->status == HTTP_BAD_GATEWAY };
    entry.text[RULE] = slice_of(refusal->rule);
    entry.text[KIT] = slice_of(refusal->kit);
    entry.text[REASON] = slice_of(refusal->reason);
    entry.text[REMEDY] = slice_of(refusal->remedy);
    if (refusal->wants && !entry.allowed) {
        entry.text[WANTS] = slice_of(refusal->wants);
        entry.text[JUDGED_HOST] = slice_of(streq(refusal->judged_host, target->host.name) ? "" : refusal->judged_host);
        entry.text[JUDGED_METHOD] = slice_of(refusal->judged_method);
    }
    record(&entry, target, request);
}

void events_send(json_t *event)
{
    enqueue(event);
    conn_flush(conn);
}

void events_start(int fd)
{
    task.run = flush;
    conn = conn_new(fd, &task);
}

void events_flush(void)
{
    flush(&task);
}

void events_finish(void)
{
    if (!conn)
        return;
    events_flush();
    struct slice rest = queue_slice(&conn->wire_out);
    if (fcntl(conn->fd, F_SETFL, 0) == 0)
        write_all(conn->fd, rest.data, rest.len);
}
