/*
 * The store is a journal: one JSON object a line, each of which sets fields of the warning with its id. Appending needs
 * no new block while the space that was set aside lasts, so a sandbox that fills the disk silences nothing, and a writer
 * that is killed spoils only its own line.
 */
#include "base/warnings.h"

#include <sys/file.h>

#include "base/alloc.h"
#include "base/dirs.h"
#include "base/fs.h"
#include "base/text.h"

#define JOURNAL "warnings"

enum {
    FORMAT = 1,
    RESERVED_BYTES = 32 << 10,
    SLACK_BYTES = 64 << 10, /* of outdated lines, before the journal is written anew */
    MAX_OF_A_KIND = 20,     /* for one sandbox */
    MAX_ORPHANS = 100,      /* unread conditions of sandboxes that are gone */
    MAX_MESSAGE_BYTES = 64 << 10,
};

struct journal {
    int fd; /* locked */
    size_t size;
    json_t *warnings; /* by id, oldest first */
};

static char *own_id, *own_name;

static char *data_file(const char *name)
{
    AUTO_FREE char *data = dir_path(DIR_DATA);
    return path_join(data, name);
}

static bool has_content(const char *name)
{
    AUTO_FREE char *path = data_file(name);
    struct stat st;
    return stat(path, &st) == 0 && st.st_size > 0;
}

static int reserve(int fd, size_t offset, size_t len)
{
    return fallocate(fd, FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)len) < 0 ? negative_errno() : 0;
}

static int open_locked(struct error *err)
{
    AUTO_CLOSE int data = dir_open(DIR_DATA, ".", err);
    if (data < 0)
        return data;
    for (;;) {
        AUTO_CLOSE int fd = openat(data, JOURNAL, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        struct stat st;
        if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 || fstat(fd, &st) < 0)
            return error_errno(err, "cannot open the stored warnings");
        /* Unless whoever held the lock has written the journal anew. */
        if (st.st_nlink > 0)
            return take_fd(&fd);
    }
}

static void apply(json_t *warnings, json_t *line)
{
    const char *id = json_get_text(line, "id");
    json_t *warning = json_object_get(warnings, id);
    if (json_get_bool(line, "removed"))
        json_object_del(warnings, id);
    else if (warning)
        json_object_update(warning, line);
    else if (json_get_str(line, "message"))
        json_object_set(warnings, id, line);
}

static int journal_open(struct journal *journal, struct error *err)
{
    *journal = (struct journal){ .fd = open_locked(err), .warnings = json_object() };
    if (journal->fd < 0)
        return journal->fd;
    AUTO_BUF struct buf all = { 0 };
    int r = read_all(journal->fd, SIZE_MAX / 2, &all);
    if (r < 0)
        return error_code(err, r, "cannot read the stored warnings");
    journal->size = all.len;
    for (struct slice rest = buf_slice(&all), text; slice_take_field(&rest, '\n', &text);) {
        AUTO_JSON json_t *line = json_loadb(text.data, text.len, 0, NULL);
        if (json_get_int(line, "format") > FORMAT)
            return error_set(err, -EPROTO, "a newer kitbox has stored warnings; use that one to see them");
        apply(journal->warnings, line);
    }
    return 0;
}

static void journal_close(struct journal *journal)
{
    close_fd(&journal->fd);
    json_decref(journal->warnings);
}
#define AUTO_JOURNAL CLEANUP(journal_close)

/* The newline comes first, so that it also ends a line that a killed writer has left unfinished. */
static void add_line(struct buf *text, const json_t *line)
{
    AUTO_FREE char *json = json_canonical(line);
    buf_printf(text, "\n%s", json);
}

static int append(struct journal *journal, json_t *line)
{
    json_object_set_new(line, "format", json_integer(FORMAT));
    AUTO_BUF struct buf text = { 0 };
    add_line(&text, line);
    /* A line that does not fit must not use up the space in which a shorter one would. */
    int r = reserve(journal->fd, journal->size, text.len);
    if (r == -ENOSPC && text.len > RESERVED_BYTES / 4)
        return r;
    r = write_all(journal->fd, text.data, text.len);
    if (r < 0)
        return r;
    journal->size += text.len;
    reserve(journal->fd, journal->size, RESERVED_BYTES);
    apply(journal->warnings, line);
    return 0;
}

static int append_removal(struct journal *journal, const json_t *warning)
{
    AUTO_JSON json_t *line = json_pack("{s:s, s:b}", "id", json_get_text(warning, "id"), "removed", true);
    return append(journal, line);
}

/* The last use of `journal`. On a full disk the old one stays, with its reserve. */
static void compact(const struct journal *journal)
{
    AUTO_BUF struct buf text = { 0 };
    JSON_EACH_KEY(id, warning, journal->warnings)
        add_line(&text, warning);
    if (journal->size == 0 || (text.len > 0 && journal->size < 2 * text.len + SLACK_BYTES))
        return;
    AUTO_FREE char *path = data_file(JOURNAL), *temporary = temporary_name(path);
    AUTO_CLOSE int fd = temporary_open_at(AT_FDCWD, temporary, 0600);
    if (fd < 0)
        return;
    if (reserve(fd, 0, text.len + RESERVED_BYTES) == -ENOSPC || write_all(fd, text.data, text.len) < 0 ||
        (text.len > 0 && fsync(fd) < 0) || rename(temporary, path) < 0)
        unlink(temporary);
}

static bool same_field(const json_t *a, const json_t *b, const char *key)
{
    const json_t *left = json_object_get(a, key), *right = json_object_get(b, key);
    return left == right || json_equal(left, right);
}

static bool same_kind(const json_t *a, const json_t *b)
{
    return same_field(a, b, "sandboxId") && same_field(a, b, "kind");
}

static void add_detail(json_t *warning, const char *line)
{
    json_t *details = json_object_get(warning, "details");
    if (json_has_str(details, line))
        return;
    if (json_array_size(details) < WARNING_MAX_DETAILS)
        json_array_append_new(details, json_string(line));
    else
        json_object_set_new(warning, "omitted", json_integer(json_get_int(warning, "omitted") + 1));
}

/* `fresh` becomes `older` with the news added, under a new id: dismissing what the user has read leaves the news. */
static void absorb(json_t *fresh, const json_t *older)
{
    AUTO_JSON json_t *news = json_copy(json_object_get(fresh, "details"));
    if (!same_field(fresh, older, "message"))
        json_array_insert(news, 0, json_object_get(fresh, "message"));
    if (!same_field(fresh, older, "facts"))
        json_object_del(fresh, "facts");
    json_object_set(fresh, "message", json_object_get(older, "message"));
    json_object_set_new(fresh, "details", json_copy(json_object_get(older, "details")));
    json_object_set_new(fresh, "omitted",
                        json_integer(json_get_int(fresh, "omitted") + json_get_int(older, "omitted")));
    json_object_set_new(fresh, "count", json_integer(json_get_int(older, "count") + 1));
    JSON_EACH(line, news)
        add_detail(fresh, json_string_value(line));
}

static json_t *new_warning(const struct journal *journal, const json_t *given)
{
    AUTO_FREE char *id = text_random_hex(4), *now = text_utc(time(NULL));
    if (json_object_get(journal->warnings, id))
        return new_warning(journal, given);
    json_t *warning = json_pack("{s:s, s:s, s:i, s:i, s:[], s:i}", "id", id, "time", now, "count", 1, "shown",
                                AUDIENCE_NOBODY, "details", "omitted", 0);
    json_object_update_new(warning, json_deep_copy(given));
    return warning;
}

static int append_or_shorten(struct journal *journal, json_t *warning)
{
    int r = append(journal, warning);
    json_t *details = json_object_get(warning, "details");
    if (r >= 0 || json_array_size(details) == 0)
        return r;
    json_int_t omitted = json_get_int(warning, "omitted") + (json_int_t)json_array_size(details);
    json_object_set_new(warning, "omitted", json_integer(omitted));
    json_array_clear(details);
    return append(journal, warning);
}

static int insert(struct journal *journal, const json_t *given)
{
    AUTO_JSON json_t *fresh = new_warning(journal, given);
    const json_t *newest = NULL;
    size_t of_its_kind = 0;
    JSON_EACH_KEY(id, older, journal->warnings) {
        if (!same_kind(older, fresh))
            continue;
        if (same_field(older, fresh, "message") && same_field(older, fresh, "details") &&
            same_field(older, fresh, "omitted") && same_field(older, fresh, "facts")) {
            AUTO_JSON json_t *again = json_pack("{s:s, s:s, s:I, s:i}", "id", id, "time", json_get_text(fresh, "time"),
                                                "count", json_get_int(older, "count") + 1, "shown", AUDIENCE_NOBODY);
            return append(journal, again);
        }
        newest = older;
        of_its_kind++;
    }
    if (of_its_kind < MAX_OF_A_KIND || !*json_get_text(fresh, "sandboxId"))
        return append_or_shorten(journal, fresh);

    AUTO_JSON json_t *both = json_deep_copy(fresh);
    absorb(both, newest);
    return append(journal, both) < 0 ? append_or_shorten(journal, fresh) : append_removal(journal, newest);
}

static int store(const json_t *warning, bool durable)
{
    AUTO_ERROR struct error err = { 0 };
    AUTO_JOURNAL struct journal journal;
    int r = journal_open(&journal, &err);
    if (r >= 0)
        r = insert(&journal, warning);
    if (r >= 0) {
        if (durable)
            fdatasync(journal.fd);
        compact(&journal);
        return 0;
    }
    notice("warning: %s", json_get_text(warning, "message"));
    JSON_EACH(line, json_object_get(warning, "details"))
        notice("  %s", json_string_value(line));
    return r;
}

int warnings_add(const json_t *warning)
{
    return store(warning, !json_get_bool(warning, "condition"));
}

void warnings_speak_for(const char *sandbox_id, const char *sandbox_name)
{
    free(own_id);
    free(own_name);
    own_id = xstrdup(sandbox_id);
    own_name = xstrdup(sandbox_name);
}

bool warnings_sandbox_is_gone(const json_t *warning)
{
    AUTO_FREE char *data = dir_path(DIR_DATA);
    AUTO_FREE char *folder = xasprintf("%s/sandboxes/%s", data, json_get_text(warning, "sandboxId"));
    return access(folder, F_OK) < 0 && errno == ENOENT;
}

/* A script that runs sandbox after sandbox, and whose messages nobody reads, must not make each start slower. */
static void end_old_conditions(void)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_JSON json_t *stored = NULL;
    warnings_load(&stored, &ignored);
    for (size_t i = json_array_size(stored), orphans = 0; i-- > 0;) {
        const json_t *warning = json_array_get(stored, i);
        bool of_last_run = json_get_bool(warning, "ofRun") && streq(own_id, json_get_str(warning, "sandboxId"));
        bool is_orphan = json_get_bool(warning, "condition") && warnings_sandbox_is_gone(warning);
        if ((of_last_run && json_get_int(warning, "shown") != AUDIENCE_NOBODY) ||
            (is_orphan && ++orphans > MAX_ORPHANS))
            warnings_remove(warning, &ignored);
    }
}

void warnings_begin(const char *sandbox_id, const char *sandbox_name)
{
    warnings_speak_for(sandbox_id, sandbox_name);
    end_old_conditions();
    AUTO_FREE char *path = data_file(JOURNAL);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    struct stat st;
    if (fd >= 0 && fstat(fd, &st) == 0)
        reserve(fd, (size_t)st.st_size, RESERVED_BYTES);
}

json_t *warnings_new(const char *sandbox_id, const char *sandbox_name, const char *kind, const char *message)
{
    AUTO_FREE char *cut = xstrndup(message, MAX_MESSAGE_BYTES), *printable = text_printable_lines(cut);
    return json_pack("{s:s, s:s, s:s, s:s}", "sandboxId", sandbox_id, "sandbox", sandbox_name, "kind", kind, "message",
                     printable);
}

void warnings_post(const char *kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    AUTO_JSON json_t *warning = warnings_new(own_id ?: "", own_name ?: "", kind, message);
    warnings_add(warning);
}

void warnings_post_unsynced(const char *kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    AUTO_JSON json_t *warning = warnings_new(own_id ?: "", own_name ?: "", kind, message);
    store(warning, false);
}

void warnings_post_for_run(const char *kind, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *message = xvasprintf(format, args);
    va_end(args);
    AUTO_JSON json_t *warning = warnings_new(own_id ?: "", own_name ?: "", kind, message);
    json_object_update_new(warning, json_pack("{s:b, s:b}", "condition", true, "ofRun", true));
    warnings_add(warning);
}

void warnings_set_conditions(const char *sandbox_id, const char *sandbox_name, const char *kind,
                             const struct strv *messages)
{
    AUTO_JSON json_t *current = json_object(), *sample = warnings_new(sandbox_id, sandbox_name, kind, "");
    STRV_EACH(message, messages) {
        json_t *condition = warnings_new(sandbox_id, sandbox_name, kind, message);
        json_object_set_new(condition, "condition", json_true());
        json_object_set_new(current, json_get_text(condition, "message"), condition);
    }
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_JSON json_t *stored = NULL;
    warnings_load(&stored, &ignored);
    JSON_EACH(warning, stored)
        if (same_kind(warning, sample) && !json_object_get(current, json_get_text(warning, "message")))
            warnings_remove(warning, &ignored);
    JSON_EACH_KEY(message, condition, current)
        warnings_add(condition);
}

int warnings_load(json_t **ret, struct error *err)
{
    AUTO_JOURNAL struct journal journal = { .fd = -1 };
    int r = has_content(JOURNAL) ? journal_open(&journal, err) : 0;
    if (r < 0)
        return r;
    *ret = json_array();
    JSON_EACH_KEY(id, warning, journal.warnings)
        json_array_append(*ret, warning);
    return 0;
}

int warnings_update(const json_t *warning, json_t *change, struct error *err)
{
    AUTO_JSON json_t *line = change;
    AUTO_JOURNAL struct journal journal;
    int r = journal_open(&journal, err);
    if (r < 0)
        return r;
    const char *id = json_get_text(warning, "id");
    if (!same_field(json_object_get(journal.warnings, id), warning, "count"))
        return 0;
    json_object_set_new(line, "id", json_string(id));
    r = append(&journal, line);
    if (r < 0)
        return error_code(err, r, "cannot change the stored warnings");
    compact(&journal);
    return 0;
}

int warnings_remove(const json_t *warning, struct error *err)
{
    return warnings_update(warning, json_pack("{s:b}", "removed", true), err);
}
