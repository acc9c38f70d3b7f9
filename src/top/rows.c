#include "top/rows.h"

#include <curses.h>

#include "base/alloc.h"
#include "base/text.h"
#include "sandbox/kitbox.h"
#include "top/board.h"

enum {
    NARROWEST_NAME = 12,
    WIDEST_NAME = 40,
    NARROWEST_WORKSPACE = 12,
    MARGINS = 3,
};

enum column_id {
    NAME,
    AGENT,
    STATUS,
    JOBS,
    CPU,
    MEMORY,
    CHANGED,
    WARNINGS,
    WORKSPACE,
    COLUMN_COUNT,
};

static const struct {
    const char *heading;
    struct field field;
} columns[COLUMN_COUNT] = {
    [NAME] = { "SANDBOX", { NARROWEST_NAME, CUT_START } },
    [AGENT] = { "AGENT", { 8 } },
    [STATUS] = { "STATUS", { 8 } },
    [JOBS] = { "JOBS", { 10 } },
    [CPU] = { "CPU", { 5, .is_number = true } },
    [MEMORY] = { "MEMORY", { 9, .is_number = true } },
    [CHANGED] = { "CHANGED", { 8, .is_number = true } },
    [WARNINGS] = { "WARN", { 5, .is_number = true } },
    [WORKSPACE] = { "WORKSPACE", { 0, CUT_START } },
};

/* The columns as they fit now, and the sandbox's name in the other tables. */
static struct field fields[COLUMN_COUNT], short_name;

void rows_measure(void)
{
    static const enum column_id first_to_go[] = { AGENT, CHANGED, MEMORY, CPU, WARNINGS, JOBS };
    int spare = COLS - MARGINS;
    for (size_t i = 0; i < COLUMN_COUNT; i++) {
        fields[i] = columns[i].field;
        spare -= fields[i].width + (i != NAME && i != WORKSPACE);
    }
    for (size_t i = 0; i < ARRAY_LEN(first_to_go) && spare < 0; i++) {
        spare += fields[first_to_go[i]].width + 1;
        fields[first_to_go[i]].width = 0;
    }

    int longest = 0;
    JSON_EACH(sandbox, board.sandboxes)
        longest = MAX(longest, (int)strlen(json_get_text(sandbox, "name")));
    longest = MIN(MAX(longest, NARROWEST_NAME), WIDEST_NAME);
    int growth = MAX(MIN(longest - NARROWEST_NAME, spare), 0);
    fields[NAME].width += growth;
    if (spare - growth > NARROWEST_WORKSPACE)
        fields[WORKSPACE].width = spare - growth - 1;
    short_name = (struct field){ MIN(longest, COLS / 5), CUT_START };
}

/* Takes ownership of `text`, which may be null. */
static void write_cell(struct pen *pen, enum column_id column, enum style style, char *text)
{
    pen_field(pen, fields[column], style, text ?: "");
    free(text);
}

static char *describe_job(const json_t *job, enum style *ret_style)
{
    json_int_t status = json_get_int(job, "exitCode");
    *ret_style = is_running(job) ? STYLE_GOOD : status != 0 ? STYLE_BAD : STYLE_PLAIN;
    if (is_running(job))
        return xstrdup("working");
    if (json_get_bool(job, "timedOut"))
        return xstrdup("timed out");
    return status == 0 ? xstrdup("finished") : xasprintf("failed %lld", status);
}

/* As in `ls`, a server in the background does not hide a run that has failed. */
static bool is_at_work(const json_t *sandbox)
{
    const json_t *latest_job = board_latest_job(sandbox);
    bool has_failed = json_get_int(latest_job, "exitCode") != 0;
    JSON_EACH(job, board_jobs_of(sandbox))
        if (is_running(job) && (!has_failed || streq(json_get_str(job, "kind"), json_get_str(latest_job, "kind"))))
            return true;
    return false;
}

static void write_jobs(struct pen *pen, const json_t *sandbox)
{
    const json_t *latest_job = board_latest_job(sandbox);
    enum style style = STYLE_GOOD;
    char *text = NULL;
    if (is_at_work(sandbox))
        text = xasprintf("%zu working", board_count_working(sandbox));
    else if (latest_job)
        text = describe_job(latest_job, &style);
    write_cell(pen, JOBS, style, text);
}

static void write_figures(struct pen *pen, const json_t *sandbox)
{
    const char *id = json_get_text(sandbox, "id");
    const json_t *usage = is_running(sandbox) ? json_object_get(board.usage, id) : NULL;
    const json_t *percent = json_object_get(usage, "percent");
    write_cell(pen, CPU, STYLE_PLAIN, percent ? xasprintf("%lld%%", json_integer_value(percent)) : NULL);
    write_cell(pen, MEMORY, STYLE_PLAIN, usage ? text_size((uint64_t)json_get_int(usage, "memory")) : NULL);

    const json_t *count = json_object_get(json_object_get(board.changes, id), "count");
    char *changed = json_is_integer(count) ? xasprintf("%lld", json_integer_value(count)) : xstrdup(count ? "-" : "");
    write_cell(pen, CHANGED, STYLE_PLAIN, changed);
    json_int_t warnings = json_get_int(sandbox, "warnings");
    write_cell(pen, WARNINGS, STYLE_NOTABLE, warnings > 0 ? xasprintf("%lld", warnings) : NULL);
}

static void write_sandbox(struct pen *pen, const json_t *sandbox)
{
    bool is_stopping = json_get_bool(board.stopping, json_get_text(sandbox, "id"));
    pen_field(pen, fields[NAME], STYLE_STRONG, json_get_text(sandbox, "name"));
    pen_field(pen, fields[AGENT], STYLE_PLAIN, json_get_text(sandbox, "agent"));
    pen_field(pen, fields[STATUS], is_running(sandbox) ? STYLE_PLAIN : STYLE_FAINT,
              is_stopping ? "stopping" : json_get_text(sandbox, "status"));
    write_jobs(pen, sandbox);
    write_figures(pen, sandbox);
    pen_field(pen, fields[WORKSPACE], STYLE_FAINT, json_get_text(sandbox, "workspace"));
}

static void write_job(struct pen *pen, const json_t *job)
{
    enum style style;
    AUTO_FREE char *state = describe_job(job, &style);
    AUTO_FREE char *name = xasprintf("  %s %s", json_get_text(job, "kind"), json_get_text(job, "id"));
    pen_field(pen, fields[NAME], STYLE_FAINT, name);
    pen_write(pen, style, "%-*s ", columns[AGENT].field.width, state);
    pen_write(pen, STYLE_FAINT, "%s", json_get_text(job, "command"));
}

void rows_write_sandbox(struct pen *pen, const json_t *row)
{
    if (!row)
        for (size_t i = 0; i < COLUMN_COUNT; i++)
            pen_field(pen, fields[i], STYLE_HEADING, columns[i].heading);
    else if (json_object_get(row, "job"))
        write_job(pen, json_object_get(row, "job"));
    else
        write_sandbox(pen, json_object_get(row, "sandbox"));
}

char *rows_host_of(const json_t *request)
{
    return host_with_port(json_get_text(request, "host"), (uint16_t)json_get_int(request, "port"));
}

/* The host has the room before the path does, and a method cannot be so long as to pass for one. */
static void write_target(struct pen *pen, const json_t *request)
{
    AUTO_FREE char *host = rows_host_of(request);
    const char *method = json_get_text(request, "method");
    bool is_query = !*method && json_get_int(request, "port") == 0;
    pen_field(pen, (struct field){ pen_room(pen) > 30 ? 7 : 0 }, STYLE_PLAIN, is_query ? "DNS" : method);
    AUTO_FREE char *fitted = cells_fit(host, pen_room(pen), CUT_START);
    pen_write(pen, STYLE_STRONG, "%s", fitted);
    pen_write(pen, STYLE_PLAIN, "%s", json_get_text(request, "path"));
}

void rows_write_request(struct pen *pen, const json_t *row)
{
    const json_t *request = json_object_get(row, "request");
    if (!request) {
        pen_write(pen, STYLE_HEADING, "WAITING REQUESTS");
        if (board.missed_count > 0)
            pen_write(pen, STYLE_NOTABLE, "   %lld more refusals found no room; answer some", board.missed_count);
        return;
    }
    json_int_t repeats = json_get_int(request, "count");
    AUTO_FREE char *times = repeats > 1 ? xasprintf("%lld times", repeats) : xstrdup("once");
    pen_field(pen, short_name, STYLE_PLAIN, json_get_text(request, "sandbox"));
    pen_field(pen, (struct field){ COLS >= 60 ? 12 : 0 }, STYLE_NOTABLE, times);
    pen_field(pen, (struct field){ 1 }, STYLE_BAD, *json_get_text(request, "note") ? "!" : "");
    write_target(pen, request);
}

void rows_write_decision(struct pen *pen, const json_t *entry)
{
    if (!entry) {
        pen_write(pen, STYLE_HEADING, "NETWORK");
        return;
    }
    time_t seconds = json_get_int(entry, "time") / 1000;
    struct tm parts;
    char clock[16] = "";
    if (localtime_r(&seconds, &parts))
        strftime(clock, sizeof clock, "%T", &parts);
    pen_field(pen, short_name, STYLE_PLAIN, json_get_text(entry, "sandbox"));
    pen_field(pen, (struct field){ COLS >= 60 ? 8 : 0 }, STYLE_FAINT, clock);

    const char *decision = json_get_str(entry, "decision");
    if (!decision) {
        pen_write(pen, STYLE_NOTABLE, "%lld entries came too fast to be kept", json_get_int(entry, "dropped"));
        return;
    }
    pen_field(pen, (struct field){ 5 }, streq(decision, "allow") ? STYLE_GOOD : STYLE_BAD, decision);
    write_target(pen, entry);
    if (json_get_int(entry, "count") > 1)
        pen_write(pen, STYLE_FAINT, "  x%lld", json_get_int(entry, "count"));
}
