#include "top/board.h"

#include "base/alloc.h"
#include "sandbox/jobs/find.h"
#include "top/decisions.h"

enum {
    JOB_ROWS = 5, /* for the working jobs of one sandbox, so that it cannot push the others off the screen */
};

struct board board;

void board_init(void)
{
    board = (struct board){ .changes = json_object(), .stopping = json_object(), .decisions = json_array() };
}

static void replace(json_t **place, json_t *owned)
{
    json_decref(*place);
    *place = owned;
}

const json_t *board_jobs_of(const json_t *sandbox)
{
    return json_object_get(board.jobs, json_get_text(sandbox, "name"));
}

size_t board_count_working(const json_t *sandbox)
{
    size_t count = 0;
    JSON_EACH(job, board_jobs_of(sandbox))
        count += is_running(job);
    return count;
}

const json_t *board_latest_job(const json_t *sandbox)
{
    return jobs_latest(board_jobs_of(sandbox));
}

static bool find_row(struct pane *pane, const char *key)
{
    JSON_EACH(row, pane->rows) {
        if (streq(json_get_str(row, "key"), key)) {
            pane->place = row_index;
            return true;
        }
    }
    return false;
}

static void select_row(struct pane *pane, size_t index)
{
    const char *key = json_get_str(json_array_get(pane->rows, index), "key");
    text_replace(&pane->selected, key ? xstrdup(key) : NULL);
    pane->place = index;
}

static void set_rows(struct pane *pane, json_t *rows)
{
    replace(&pane->rows, rows);
    if (!pane->selected || find_row(pane, pane->selected))
        return;
    /* A job's key is SANDBOX/JOB, and its sandbox stands in for it. */
    *strchrnul(pane->selected, '/') = '\0';
    if (!find_row(pane, pane->selected))
        text_replace(&pane->selected, NULL);
}

static void add_rows_of(json_t *rows, json_t *sandbox)
{
    const char *id = json_get_text(sandbox, "id");
    json_array_append_new(rows, json_pack("{s:s, s:O}", "key", id, "sandbox", sandbox));
    const json_t *latest_job = board_latest_job(sandbox);
    size_t working = 0;
    JSON_EACH(job, board_jobs_of(sandbox)) {
        if (job != latest_job && (!is_running(job) || ++working > JOB_ROWS))
            continue;
        json_t *key = json_sprintf("%s/%s", id, json_get_text(job, "id"));
        json_array_append_new(rows, json_pack("{s:o, s:O, s:O}", "key", key, "sandbox", sandbox, "job", job));
    }
}

/* Those that run come first. */
static void arrange_sandboxes(void)
{
    json_t *rows = json_array();
    JSON_EACH(sandbox, board.sandboxes)
        if (is_running(sandbox))
            add_rows_of(rows, sandbox);
    JSON_EACH(sandbox, board.sandboxes)
        if (!is_running(sandbox))
            add_rows_of(rows, sandbox);
    set_rows(&board.panes[PANE_SANDBOXES], rows);
}

/* A count stays only while its sandbox does, and is due again as soon as that starts or stops. */
static void keep_counts(const json_t *sandboxes)
{
    json_t *kept = json_object();
    JSON_EACH(sandbox, sandboxes) {
        json_t *changes = json_object_get(board.changes, json_get_text(sandbox, "id"));
        if (json_get_bool(changes, "wasRunning") != is_running(sandbox))
            json_object_del(changes, "due");
        json_object_set(kept, json_get_text(sandbox, "id"), changes);
    }
    replace(&board.changes, kept);
}

void board_set_sandboxes(json_t *sandboxes)
{
    bool was_empty = json_array_size(board.sandboxes) == 0;
    replace(&board.sandboxes, json_incref(sandboxes));
    keep_counts(sandboxes);
    arrange_sandboxes();
    if (was_empty)
        select_row(&board.panes[PANE_SANDBOXES], 0);
}

void board_set_jobs(const json_t *jobs)
{
    replace(&board.jobs, json_object());
    JSON_EACH(job, jobs) {
        const char *name = json_get_text(job, "sandbox");
        if (!json_object_get(board.jobs, name))
            json_object_set_new(board.jobs, name, json_array());
        json_array_append(json_object_get(board.jobs, name), job);
    }
    arrange_sandboxes();
}

void board_set_requests(const json_t *survey)
{
    board.missed_count = 0;
    JSON_EACH(missed, json_object_get(survey, "missed"))
        board.missed_count += json_get_int(missed, "count");
    json_t *rows = json_array();
    JSON_EACH(request, json_object_get(survey, "requests"))
        json_array_append_new(rows, json_pack("{s:s, s:O}", "key", json_get_text(request, "id"), "request", request));
    set_rows(&board.panes[PANE_REQUESTS], rows);
    if (json_array_size(rows) == 0)
        board.focus = PANE_SANDBOXES;
}

void board_set_usage(json_t *samples)
{
    JSON_EACH_KEY(id, sample, samples) {
        const json_t *before = json_object_get(board.usage, id);
        json_int_t elapsed = json_get_int(sample, "time") - json_get_int(before, "time");
        json_int_t used = MAX(json_get_int(sample, "cpu") - json_get_int(before, "cpu"), 0);
        if (json_get_int(sample, "supervisor") == json_get_int(before, "supervisor") && elapsed > 0)
            json_object_set_new(sample, "percent", json_integer((used * 100 + elapsed / 2) / elapsed));
    }
    replace(&board.usage, json_incref(samples));
}

void board_add_decisions(const json_t *entries)
{
    JSON_EACH(entry, entries) {
        size_t place = 0;
        JSON_EACH(other, board.decisions)
            place += json_get_int(other, "time") > json_get_int(entry, "time");
        json_array_insert(board.decisions, place, entry);
        json_array_remove(board.decisions, DECISIONS_KEPT);
    }
}

const json_t *board_selection(void)
{
    const struct pane *pane = &board.panes[board.focus];
    return pane->selected ? json_array_get(pane->rows, pane->place) : NULL;
}

void board_move(long rows)
{
    struct pane *pane = &board.panes[board.focus];
    long last = (long)json_array_size(pane->rows) - 1;
    /* The row below one that has gone is in its place now. */
    long wanted = (long)pane->place + rows - (!pane->selected && rows > 0);
    select_row(pane, (size_t)MAX(MIN(wanted, last), 0));
}

void board_switch_pane(void)
{
    enum pane_id other = board.focus == PANE_SANDBOXES ? PANE_REQUESTS : PANE_SANDBOXES;
    struct pane *pane = &board.panes[other];
    if (other == PANE_REQUESTS && json_array_size(pane->rows) == 0) {
        board_say(false, "No request is waiting.");
        return;
    }
    board.focus = other;
    if (!pane->selected)
        select_row(pane, 0);
}

void board_say(bool is_error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    AUTO_FREE char *text = xvasprintf(format, args);
    va_end(args);
    text_replace(&board.message, board.message_is_error ? xasprintf("%s\n%s", board.message, text) : take_ptr(&text));
    board.message_is_error |= is_error;
}

void board_forget_message(void)
{
    text_replace(&board.message, NULL);
    board.message_is_error = false;
}

void board_set_dialog(enum dialog_kind kind, const json_t *subject)
{
    json_t *kept = json_incref((json_t *)subject);
    json_decref(board.dialog.subject);
    board.dialog = (struct dialog){ .kind = kind, .subject = kept };
}
