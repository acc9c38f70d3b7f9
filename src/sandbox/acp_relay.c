#include "sandbox/acp_relay.h"

#include <poll.h>

#include "base/fs.h"
#include "base/json.h"
#include "caps/sessions/locks.h"

enum {
    READ_BYTES = 64 << 10,
    LINE_LIMIT = 64 << 20,
    BACKLOG_LIMIT = 2 * LINE_LIMIT,

    METHOD_NOT_FOUND = -32601,
    INVALID_REQUEST = -32600,
};

struct relay {
    int to_editor;
    int to_adapter, lock;
    struct buf backlog; /* for the adapter, which may be busy writing */
    json_t *pending;    /* {id: the editor's request}, for those whose answer we must see */
    json_t *held;       /* the ids of the sessions that we drive, as keys */
    bool editor_gone;
};

struct side {
    int fd;
    const char *name;
    void (*take)(struct relay *relay, json_t *message);
    struct buf line;
};

/* Written anew and in ASCII, so that no reader splits or parses it otherwise than we did. */
static void add_line(struct buf *out, const json_t *message)
{
    AUTO_FREE char *text = json_dumps(message, JSON_COMPACT | JSON_ENSURE_ASCII);
    buf_printf(out, "%s\n", text ?: "");
}

static void tell_editor(struct relay *relay, const json_t *message)
{
    AUTO_BUF struct buf line = { 0 };
    add_line(&line, message);
    relay->editor_gone |= write_all(relay->to_editor, line.data, line.len) < 0;
}

/* Null for a notification, which gets no answer. */
static json_t *failure(const json_t *request, int code, const char *text)
{
    return json_pack("{s:s, s:O, s:{s:i, s:s}}", "jsonrpc", "2.0", "id", json_object_get(request, "id"), "error",
                     "code", code, "message", text);
}

static char *id_of(const json_t *message)
{
    return json_dumps(json_object_get(message, "id"), JSON_ENCODE_ANY);
}

static bool reopens(const char *method)
{
    return streq(method, "session/load") || streq(method, "session/resume");
}

static void withhold_host_io(json_t *capabilities)
{
    json_object_del(capabilities, "fs");
    json_object_del(capabilities, "terminal");
    /* With these, the editor would run a login command that the adapter names. */
    json_object_del(json_object_get(capabilities, "auth"), "terminal");
    json_object_del(json_object_get(capabilities, "_meta"), "terminal-auth");
}

static void from_editor(struct relay *relay, json_t *message)
{
    const char *method = json_get_str(message, "method");
    json_t *params = json_object_get(message, "params");
    const char *session = json_get_text(params, "sessionId");
    if (streq(method, "initialize")) {
        withhold_host_io(json_object_get(params, "clientCapabilities"));
        withhold_host_io(json_object_get(params, "capabilities"));
    }

    AUTO_ERROR struct error err = { 0 };
    bool claims = reopens(method) && !json_object_get(relay->held, session);
    if (claims && session_lock_claim_for_acp(relay->lock, session, false, &err) < 0) {
        AUTO_JSON json_t *refusal = failure(message, INVALID_REQUEST, err.message);
        if (refusal)
            tell_editor(relay, refusal);
        return;
    }
    AUTO_FREE char *id = id_of(message);
    if (id &&
        (claims || streq(method, "session/new") || streq(method, "session/fork") || streq(method, "session/close")))
        json_object_set(relay->pending, id, message);
    add_line(&relay->backlog, message);
}

static void note_answer(struct relay *relay, const json_t *answer)
{
    AUTO_FREE char *id = id_of(answer);
    AUTO_JSON json_t *request = json_incref(json_object_get(relay->pending, id ?: ""));
    if (!request)
        return;
    json_object_del(relay->pending, id);
    const char *method = json_get_str(request, "method");
    const char *asked = json_get_text(json_object_get(request, "params"), "sessionId");
    const char *made = json_get_str(json_object_get(answer, "result"), "sessionId");
    bool failed = json_object_get(answer, "error"), closes = streq(method, "session/close");
    AUTO_ERROR struct error err = { 0 };
    if ((closes && !failed) || (reopens(method) && failed)) {
        session_lock_release(relay->lock, asked);
        json_object_del(relay->held, asked);
    } else if (reopens(method)) {
        json_object_set_new(relay->held, asked, json_true());
    } else if (made && session_lock_claim_for_acp(relay->lock, made, true, &err) == 0) {
        json_object_set_new(relay->held, made, json_true());
    }
}

static void from_adapter(struct relay *relay, json_t *message)
{
    /* Some JSON libraries would take "Method" for "method". */
    static const char *const keys[] = { "jsonrpc", "id", "method", "params", "result", "error" };
    AUTO_JSON json_t *plain = json_object();
    TABLE_EACH(key, keys)
        json_object_set(plain, *key, json_object_get(message, *key));
    const char *method = json_get_str(plain, "method");
    if (!json_object_get(plain, "method")) {
        note_answer(relay, plain);
    } else if (!method || strncasecmp(method, "fs/", 3) == 0 || strncasecmp(method, "terminal/", 9) == 0) {
        AUTO_JSON json_t *refusal = failure(plain, METHOD_NOT_FOUND, "the host serves no files or terminals");
        if (refusal)
            add_line(&relay->backlog, refusal);
        return;
    }
    tell_editor(relay, plain);
}

static void take_line(struct relay *relay, const struct side *side, struct slice line)
{
    line = slice_trim(slice_skip_bom(line));
    AUTO_JSON json_t *message = json_load_bounded(line, JSON_ALLOW_NUL, NULL);
    if (json_is_object(message))
        side->take(relay, message);
    else if (line.len > 0)
        notice("dropped a line from the %s that is not one JSON-RPC message: %.*s", side->name, (int)MIN(line.len, 200),
               line.data);
}

static int read_side(struct relay *relay, struct side *side, struct error *err)
{
    struct buf *line = &side->line;
    size_t start = 0, searched = line->len;
    ssize_t n = read(side->fd, buf_reserve(line, READ_BYTES), READ_BYTES);
    if (n < 0 && (errno == EAGAIN || errno == EINTR))
        return 0;
    if (n > 0) {
        buf_commit(line, (size_t)n);
    } else {
        buf_add_char(line, '\n');
        side->fd = -1;
    }
    for (const char *end; (end = memchr(line->data + searched, '\n', line->len - searched)); searched = start) {
        take_line(relay, side, (struct slice){ line->data + start, (size_t)(end - line->data) - start });
        start = (size_t)(end - line->data) + 1;
    }
    if (start > 0)
        buf_consume(line, start);
    if (line->len > LINE_LIMIT || relay->backlog.len > BACKLOG_LIMIT)
        return error_set(err, -EMSGSIZE, "the %s has passed the limit of %d MiB for a message, or twice that unread",
                         side->name, LINE_LIMIT >> 20);
    return 0;
}

static void feed_adapter(struct relay *relay, size_t *sent)
{
    ssize_t n = write(relay->to_adapter, relay->backlog.data + *sent, relay->backlog.len - *sent);
    if (n < 0 && errno != EAGAIN && errno != EINTR)
        close_fd(&relay->to_adapter);
    *sent += (size_t)MAX(n, 0);
    if (*sent > relay->backlog.len / 2) {
        buf_consume(&relay->backlog, *sent);
        *sent = 0;
    }
}

int acp_relay(const struct streams *streams, int to_adapter, int from_adapter_fd, int lock, struct error *err)
{
    AUTO_JSON json_t *pending = json_object(), *held = json_object();
    struct relay relay = {
        .to_editor = streams->output, .to_adapter = to_adapter, .lock = lock, .pending = pending, .held = held
    };
    struct side editor = { streams->input, "editor", from_editor },
                adapter = { from_adapter_fd, "adapter", from_adapter };
    fcntl(to_adapter, F_SETFL, O_NONBLOCK);
    size_t sent = 0;
    int r = 0;
    while (r == 0 && adapter.fd >= 0) {
        bool is_drained = relay.backlog.len == 0;
        if (relay.editor_gone || (editor.fd < 0 && is_drained))
            close_fd(&relay.to_adapter);
        struct pollfd watch[] = {
            { .fd = is_drained && relay.to_adapter >= 0 ? editor.fd : -1, .events = POLLIN },
            { .fd = adapter.fd, .events = POLLIN },
            { .fd = is_drained ? -1 : relay.to_adapter, .events = POLLOUT },
        };
        if (TEMP_FAILURE_RETRY(poll(watch, ARRAY_LEN(watch), -1)) < 0)
            r = error_errno(err, "cannot wait for the adapter");
        if (r == 0 && watch[0].revents)
            r = read_side(&relay, &editor, err);
        if (r == 0 && watch[1].revents)
            r = read_side(&relay, &adapter, err);
        if (r == 0 && watch[2].revents)
            feed_adapter(&relay, &sent);
    }
    close_fd(&relay.to_adapter);
    buf_free(&relay.backlog);
    buf_free(&editor.line);
    buf_free(&adapter.line);
    return r;
}
