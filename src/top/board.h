/* What the dashboard knows, and what the user has selected. */
#pragma once

#include "base/json.h"

enum pane_id {
    PANE_SANDBOXES,
    PANE_REQUESTS,
    PANE_COUNT,
};

/*
 * A list with a selection. That names an item and not a row, and passes to no other item when its own goes. So a key
 * never acts on something that has moved under the cursor.
 */
struct pane {
    json_t *rows;         /* [{key, sandbox, job?}] or [{key, request}] */
    char *selected;       /* a key, or null */
    size_t place;         /* the row at which it last was */
    size_t first, height; /* the rows that are on the screen */
};

enum dialog_kind {
    DIALOG_NONE,
    DIALOG_HELP,
    DIALOG_ALLOW,
    DIALOG_STOP,
};

struct dialog {
    enum dialog_kind kind;
    json_t *subject;  /* the request or sandbox, as it was when the dialog opened */
    bool is_readable; /* all of it has been drawn */
};

struct board {
    json_t *sandboxes; /* as top/queries.h has them; null until the first listing */
    json_t *jobs;      /* by the sandbox's name, an array of those of kitbox_list_jobs() */
    json_t *usage;     /* by its id, a sample of top/usage.h, which has `percent` from the second on */
    json_t *changes;   /* by its id, {count, due, wasRunning}; a null count could not be had */
    json_t *stopping;  /* by its id, true while we stop it */
    json_t *decisions; /* newest first */
    json_int_t warning_count;
    json_int_t missed_count; /* refusals that found no room among the requests */

    struct pane panes[PANE_COUNT];
    enum pane_id focus;
    struct dialog dialog;
    char *message; /* the answer to the last key */
    bool message_is_error;
};

extern struct board board;

void board_init(void);

/* These take what a task has sent. */
void board_set_sandboxes(json_t *sandboxes);
void board_set_jobs(const json_t *jobs);
void board_set_requests(const json_t *survey);
void board_set_usage(json_t *samples);
void board_add_decisions(const json_t *entries);

static inline bool is_running(const json_t *sandbox_or_job)
{
    return streq(json_get_str(sandbox_or_job, "status"), "running");
}

const json_t *board_jobs_of(const json_t *sandbox);
size_t board_count_working(const json_t *sandbox);
/* Its latest run, or else its latest job. Null if it has had none. */
const json_t *board_latest_job(const json_t *sandbox);

/* The selected row of the pane that has the focus, or null. */
const json_t *board_selection(void);
/* Stops at either end. */
void board_move(long rows);
void board_switch_pane(void);

/* An error stays, and a later message joins it, until board_forget_message(). */
void board_say(bool is_error, const char *format, ...) PRINTF_LIKE(2);
void board_forget_message(void);
/* `subject` may be null. */
void board_set_dialog(enum dialog_kind kind, const json_t *subject);
