#include "base/fs.h"
#include "store/network_log.h"
#include "wire/proxy.h"

enum {
    READ_BYTES = 64 << 10,
};

struct visitor {
    network_log_visitor *visit;
    void *context;
};

void network_log_reader_free(struct network_log_reader *reader)
{
    close_fd(&reader->dir);
    close_fd(&reader->file);
    buf_free(&reader->unread);
}

/* Every `run` ends by asking for its own entries, and should not pay for parsing those before them. */
static bool is_earlier(struct slice line, int64_t since)
{
    struct slice format, time;
    uint64_t ms;
    return slice_take_field(&line, ',', &format) && slice_take_prefix(&line, "\"time\":") &&
           slice_take_field(&line, ',', &time) && slice_to_uint(time, INT64_MAX, &ms) && (int64_t)ms < since;
}

static int visit_lines(struct network_log_reader *reader, struct visitor visitor, struct error *err)
{
    struct slice rest = buf_slice(&reader->unread), line;
    while (memchr(rest.data, '\n', rest.len) && slice_take_field(&rest, '\n', &line)) {
        if (is_earlier(line, reader->since))
            continue;
        AUTO_JSON json_t *entry = json_loadb(line.data, line.len, 0, NULL);
        if (json_get_int(entry, "format") > NETWORK_LOG_FORMAT)
            return error_set(err, -ENOTSUP, "the network log was written by a newer kitbox; upgrade this one");
        /* Anything else is what a crash has left of a line. */
        if (json_get_int(entry, "format") != NETWORK_LOG_FORMAT)
            continue;
        if (streq(json_get_str(entry, "reason"), PROXY_REASON_UNUSED))
            json_object_set_new(entry, "unused", json_true());
        visitor.visit(entry, visitor.context);
    }
    buf_consume(&reader->unread, reader->unread.len - rest.len);
    return 0;
}

static int read_to_end(struct network_log_reader *reader, struct visitor visitor, struct error *err)
{
    while (reader->file >= 0) {
        ssize_t n = TEMP_FAILURE_RETRY(read(reader->file, buf_reserve(&reader->unread, READ_BYTES), READ_BYTES));
        if (n < 0)
            return error_errno(err, "cannot read the network log");
        if (n == 0)
            return 0;
        buf_commit(&reader->unread, (size_t)n);
        int r = visit_lines(reader, visitor, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* A file that was never written is left at -1. */
static int open_file(int dir, const char *name, int *ret, struct error *err)
{
    *ret = openat(dir, name, O_RDONLY | O_CLOEXEC);
    if (*ret < 0 && errno != ENOENT)
        return error_errno(err, "cannot open the network log");
    return 0;
}

/* Finishes the file in hand, and goes on to `*next` unless that is the same one. */
static int move_on(struct network_log_reader *reader, int *next, struct visitor visitor, struct error *err)
{
    int r = read_to_end(reader, visitor, err);
    if (r < 0)
        return r;
    if (*next < 0 || fd_is_same_file(reader->file, *next))
        return 0;
    close_fd(&reader->file);
    buf_free(&reader->unread);
    reader->file = take_fd(next);
    return read_to_end(reader, visitor, err);
}

int network_log_read(struct network_log_reader *reader, network_log_visitor *visit, void *context, struct error *err)
{
    /*
     * The writer may rename the current file to the older one between our two opens. With the current one opened first,
     * we then hold the same file twice, which move_on() notices. The other order would miss a whole file.
     */
    AUTO_CLOSE int current = -1;
    int r = open_file(reader->dir, NETWORK_LOG_FILE, &current, err);
    if (r < 0)
        return r;
    AUTO_CLOSE int older = -1;
    if (!fd_is_same_file(reader->file, current)) {
        r = open_file(reader->dir, NETWORK_LOG_OLDER_FILE, &older, err);
        if (r < 0)
            return r;
    }

    struct visitor visitor = { visit, context };
    r = move_on(reader, &older, visitor, err);
    if (r < 0)
        return r;
    return move_on(reader, &current, visitor, err);
}

bool network_log_has_wrapped(const struct network_log_reader *reader)
{
    return faccessat(reader->dir, NETWORK_LOG_OLDER_FILE, F_OK, 0) == 0;
}
