#include "store/network_log.h"

#include <time.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/log_rate.h"
#include "base/process.h"
#include "base/text.h"
#include "policy/remedy.h"

struct network_log {
    int dir;
    int file; /* opened for the first entry */
    size_t size;
    struct log_rate rate;
    json_int_t dropped;
};

int64_t network_log_now(void)
{
    return realtime_ns() / 1000000;
}

struct network_log *network_log_open(int dir)
{
    struct network_log *log = xmalloc(sizeof *log);
    *log = (struct network_log){ .dir = dir, .file = -1 };
    return log;
}

static int open_file(struct network_log *log)
{
    AUTO_CLOSE int file = openat(log->dir, NETWORK_LOG_FILE, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    struct stat status;
    if (file < 0 || fstat(file, &status) < 0)
        return negative_errno();

    /* A crash or a full disk can leave half a line, which must not swallow the next. */
    char last = '\n';
    if (status.st_size > 0 && pread(file, &last, 1, status.st_size - 1) < 0)
        return negative_errno();
    log->size = (size_t)status.st_size;
    if (last != '\n') {
        int r = write_all(file, "\n", 1);
        if (r < 0)
            return r;
        log->size++;
    }
    log->file = take_fd(&file);
    return 0;
}

static int make_room(struct network_log *log, size_t bytes)
{
    if (log->file < 0) {
        int r = open_file(log);
        if (r < 0)
            return r;
    }
    if (log->size + bytes <= NETWORK_LOG_FILE_BYTES)
        return 0;
    if (renameat(log->dir, NETWORK_LOG_FILE, log->dir, NETWORK_LOG_OLDER_FILE) < 0)
        return negative_errno();
    close_fd(&log->file);
    return open_file(log);
}

static bool write_entry(struct network_log *log, const json_t *entry)
{
    AUTO_FREE char *text = json_dumps(entry, JSON_COMPACT);
    AUTO_FREE char *line = xasprintf("%s\n", text ?: "");
    size_t len = strlen(line);
    if (make_room(log, len) < 0 || write_all(log->file, line, len) < 0) {
        close_fd(&log->file);
        return false;
    }
    log->size += len;
    return true;
}

/* The reader skips old entries by their time without parsing them, so "format" and "time" must come first. */
static json_t *new_entry(void)
{
    return json_pack("{s:i, s:I}", "format", NETWORK_LOG_FORMAT, "time", (json_int_t)network_log_now());
}

static void copy_text(json_t *entry, const json_t *event, const char *key)
{
    const char *text = json_get_text(event, key);
    if (!*text)
        return;
    AUTO_FREE char *cut = xstrndup(text, NETWORK_LOG_TEXT_BYTES);
    AUTO_FREE char *printable = text_printable(cut);
    json_object_set_new(entry, key, json_string(printable));
}

static json_int_t clamped(const json_t *event, const char *key, json_int_t least, json_int_t most)
{
    return MAX(least, MIN(json_get_int(event, key), most));
}

static bool keep(struct network_log *log, const json_t *event, json_int_t count, const char *phase)
{
    bool allowed = streq(json_get_str(event, "decision"), "allow");
    uint16_t port = (uint16_t)clamped(event, "port", 0, UINT16_MAX);
    if (!streq(json_get_str(event, "event"), "log") ||
        !log_rate_admits(&log->rate, allowed, slice_of(json_get_text(event, "host")), port))
        return false;

    AUTO_JSON json_t *entry = new_entry();
    json_object_set_new(entry, "decision", json_string(allowed ? "allow" : "deny"));
    copy_text(entry, event, "host");
    json_object_set_new(entry, "port", json_integer(port));
    json_object_set_new(entry, "count", json_integer(count));
    json_object_set_new(entry, "phase", json_string(phase));
    static const char *const texts[] = { "method", "path", "rule", "kit", "reason" };
    TABLE_EACH(key, texts)
        copy_text(entry, event, *key);
    if (remedy_is_well_formed(json_get_text(event, "remedy")))
        copy_text(entry, event, "remedy");
    return write_entry(log, entry);
}

bool network_log_add(struct network_log *log, const json_t *event, const char *phase)
{
    json_int_t count = clamped(event, "count", 1, INT32_MAX);
    if (keep(log, event, count, phase))
        return true;
    log->dropped = MIN(log->dropped + count, INT32_MAX);
    return false;
}

void network_log_note_drops(struct network_log *log)
{
    if (log->dropped == 0)
        return;
    AUTO_JSON json_t *entry = new_entry();
    json_object_set_new(entry, "dropped", json_integer(log->dropped));
    if (write_entry(log, entry))
        log->dropped = 0;
}

void network_log_close(struct network_log *log)
{
    network_log_note_drops(log);
    close_fd(&log->file);
    log_rate_free(&log->rate);
    free(log);
}
