#include "top/feeds.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "top/board.h"
#include "top/decisions.h"
#include "top/queries.h"
#include "top/task.h"
#include "top/usage.h"

enum {
    INTERVAL_MS = 1000,
    REST_FACTOR = 20, /* a feed rests this many times as long as the processor worked for it */
    LONGEST_REST_MS = 10000,
    LATE_MS = 5000,
};

static void take_sandboxes(UNUSED const struct task *task, json_t *value)
{
    board.warning_count = json_get_int(value, "warnings");
    board_set_sandboxes(json_object_get(value, "sandboxes"));
}

static void take_jobs(UNUSED const struct task *task, json_t *value)
{
    board_set_jobs(value);
}

static void take_requests(UNUSED const struct task *task, json_t *value)
{
    board_set_requests(value);
}

static void take_usage(UNUSED const struct task *task, json_t *value)
{
    board_set_usage(value);
}

static void take_decisions(UNUSED const struct task *task, json_t *value)
{
    board_add_decisions(value);
}

static void end_feed(const struct task *task, const char *problem);

static struct feed {
    struct task_kind kind;
    const char *subject;
    bool needs_sandboxes, is_endless;

    bool is_busy, is_hurried;
    int64_t started_ms, due_ms;
    char *problem;
} feeds[] = {
    { { query_sandboxes, take_sandboxes, end_feed }, "Sandboxes" },
    { { query_jobs, take_jobs, end_feed }, "Jobs" },
    { { query_requests, take_requests, end_feed }, "Requests" },
    { { usage_measure, take_usage, end_feed }, "CPU and memory", .needs_sandboxes = true },
    { { decisions_follow, take_decisions, end_feed }, "Network decisions", .is_endless = true },
};

static void end_feed(const struct task *task, const char *problem)
{
    TABLE_EACH(feed, feeds) {
        if (&feed->kind != task->kind)
            continue;
        int64_t rest_ms = feed->is_endless ? LONGEST_REST_MS : MIN(task->cpu_ms * REST_FACTOR, LONGEST_REST_MS);
        feed->is_busy = false;
        feed->due_ms = monotonic_ms() + MAX(rest_ms, INTERVAL_MS);
        text_replace(&feed->problem, problem ? xstrdup(problem) : NULL);
    }
}

static void start_feed(struct feed *feed)
{
    feed->is_busy = true;
    feed->is_hurried = false;
    feed->started_ms = monotonic_ms();
    /* It sends its past entries again. */
    if (feed->is_endless) {
        json_array_clear(board.decisions);
        text_replace(&feed->problem, NULL);
    }
    task_start(&feed->kind, json_incref(board.sandboxes));
}

void feeds_tick(void)
{
    TABLE_EACH(feed, feeds) {
        bool is_due = feed->is_hurried || monotonic_ms() >= feed->due_ms;
        if (is_due && !feed->is_busy && (board.sandboxes || !feed->needs_sandboxes))
            start_feed(feed);
    }
}

void feeds_hurry(void)
{
    /* A processor's load cannot be told from two samples in quick succession. */
    TABLE_EACH(feed, feeds)
        feed->is_hurried = !feed->needs_sandboxes && !feed->is_endless;
}

char *feeds_problem(void)
{
    TABLE_EACH(feed, feeds) {
        int64_t waited_ms = monotonic_ms() - feed->started_ms;
        if (feed->problem)
            return xasprintf("%s: %s", feed->subject, feed->problem);
        if (feed->is_busy && !feed->is_endless && waited_ms > LATE_MS)
            return xasprintf("%s are %d s out of date.", feed->subject, (int)(waited_ms / 1000));
    }
    return NULL;
}
