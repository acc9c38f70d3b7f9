#include "top/changes.h"

#include "base/clock.h"
#include "top/board.h"
#include "top/queries.h"
#include "top/task.h"

enum {
    REST_FACTOR = 20,
    RUNNING_REST_MS = 2000,
    STOPPED_REST_MS = 30000, /* the host and other sandboxes can still change its folder */
    LONGEST_REST_MS = 600000,
    /* Counts take turns, but one that is slow or stuck lets the next begin after this. */
    TURN_MS = 2000,
    MAX_AT_ONCE = 4,
};

static json_t *entry_of(const json_t *sandbox)
{
    const char *id = json_get_text(sandbox, "id");
    if (!json_object_get(board.changes, id))
        json_object_set_new(board.changes, id, json_object());
    return json_object_get(board.changes, id);
}

static void take_count(const struct task *task, json_t *count)
{
    json_object_set(entry_of(task->argument), "count", count);
}

/* A sandbox without checkpoints has no count. The key for its diff tells why. */
static void end_count(const struct task *task, UNUSED const char *remarks)
{
    json_t *entry = entry_of(task->argument);
    if (task->has_failed)
        json_object_set_new(entry, "count", json_null());

    int64_t now = monotonic_ms();
    int64_t rest_ms = MIN((now - task->started_ms) * REST_FACTOR, LONGEST_REST_MS);
    int64_t least_ms = is_running(task->argument) ? RUNNING_REST_MS : STOPPED_REST_MS;
    json_object_set_new(entry, "due", json_integer(now + MAX(rest_ms, least_ms)));
    json_object_set_new(entry, "wasRunning", json_boolean(is_running(task->argument)));
}

static const struct task_kind counting = { query_changes, take_count, end_count };

static bool is_next_ones_turn(void)
{
    size_t count = 0;
    const struct task *task;
    for (size_t i = 0; (task = task_at(i)); i++) {
        if (task->kind != &counting)
            continue;
        if (++count == MAX_AT_ONCE || monotonic_ms() - task->started_ms < TURN_MS)
            return false;
    }
    return true;
}

static bool is_being_counted(const char *id)
{
    const struct task *task;
    for (size_t i = 0; (task = task_at(i)); i++)
        if (task->kind == &counting && streq(json_get_str(task->argument, "id"), id))
            return true;
    return false;
}

/* The one on the screen that has been due for longest, or null. */
static json_t *find_due(void)
{
    const struct pane *pane = &board.panes[PANE_SANDBOXES];
    json_t *found = NULL;
    int64_t earliest = monotonic_ms();
    for (size_t i = pane->first; i < pane->first + pane->height; i++) {
        json_t *sandbox = json_object_get(json_array_get(pane->rows, i), "sandbox");
        const char *id = json_get_text(sandbox, "id");
        int64_t due = json_get_int(json_object_get(board.changes, id), "due");
        if (sandbox && due < earliest && !is_being_counted(id) && !json_get_bool(board.stopping, id)) {
            found = sandbox;
            earliest = due;
        }
    }
    return found;
}

void changes_tick(void)
{
    json_t *sandbox = is_next_ones_turn() ? find_due() : NULL;
    if (sandbox)
        task_start(&counting, json_incref(sandbox));
}
