/* kitbox network log */
#include <poll.h>
#include <stdio.h>
#include <time.h>

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "cli/network/network.h"
#include "sandbox/kitbox.h"

enum {
    FOLLOW_INTERVAL_MS = 100,
    TURNS_BETWEEN_SEARCHES = 10, /* for new sandboxes */
};

struct source {
    char *name;
    struct network_log_reader reader;
};

/* An entry that waits to be merged with those of other sandboxes. */
struct line {
    int64_t time;
    size_t order;
    char *text;
};

struct view {
    bool json;
    bool names_sandbox;
    const char *decision;
    struct host_pattern host;

    struct source *sources;
    size_t source_count;
    const struct source *current;
    struct line *lines;
    size_t line_count, line_capacity;
    json_int_t dropped;
};

static void source_free(struct source *source)
{
    free(source->name);
    network_log_reader_free(&source->reader);
}

static void clear_lines(struct view *view)
{
    while (view->line_count > 0)
        free(view->lines[--view->line_count].text);
}

static void view_free(struct view *view)
{
    for (size_t i = 0; i < view->source_count; i++)
        source_free(&view->sources[i]);
    clear_lines(view);
    free(view->sources);
    free(view->lines);
}

static char *format_time(int64_t ms, bool for_programs)
{
    time_t seconds = ms / 1000;
    struct tm parts = { 0 };
    char text[64] = "";
    if (!for_programs) {
        if (localtime_r(&seconds, &parts))
            strftime(text, sizeof text, "%F %T", &parts);
        return xstrdup(text);
    }
    if (gmtime_r(&seconds, &parts))
        strftime(text, sizeof text, "%FT%T", &parts);
    return xasprintf("%s.%03dZ", text, (int)(ms % 1000));
}

static char *format_json(const json_t *entry, const char *sandbox)
{
    AUTO_FREE char *time = format_time(json_get_int(entry, "time"), true);
    AUTO_JSON json_t *object = json_pack("{s:s, s:s, s:s, s:s, s:I, s:s, s:s, s:s, s:s, s:s, s:s, s:s, s:I}", "time",
                                         time, "sandbox", sandbox, "decision", json_get_text(entry, "decision"), "host",
                                         json_get_text(entry, "host"), "port", json_get_int(entry, "port"), "method",
                                         json_get_text(entry, "method"), "path", json_get_text(entry, "path"), "rule",
                                         json_get_text(entry, "rule"), "kit", json_get_text(entry, "kit"), "reason",
                                         json_get_text(entry, "reason"), "remedy", json_get_text(entry, "remedy"),
                                         "phase", json_get_text(entry, "phase"), "count", json_get_int(entry, "count"));
    return json_dumps(object, JSON_COMPACT) ?: xstrdup("{}");
}

static char *format_text(const json_t *entry, const char *sandbox)
{
    AUTO_FREE char *time = format_time(json_get_int(entry, "time"), false);
    AUTO_FREE char *host = host_with_port(json_get_text(entry, "host"), (uint16_t)json_get_int(entry, "port"));
    const char *method = json_get_str(entry, "method"), *reason = json_get_str(entry, "reason");
    const char *rule = json_get_text(entry, "rule"), *kit = json_get_str(entry, "kit");

    AUTO_BUF struct buf line = { 0 };
    buf_printf(&line, "%s  ", time);
    if (sandbox)
        buf_printf(&line, "%s  ", sandbox);
    buf_printf(&line, "%-5s  ", json_get_text(entry, "decision"));
    if (method)
        buf_printf(&line, "%s ", method);
    buf_printf(&line, "%s%s  %s", host, json_get_text(entry, "path"), rule);
    if (kit)
        buf_printf(&line, " (Kit %s)", kit);
    if (reason && !streq(reason, rule))
        buf_printf(&line, "%s%s", *rule ? ": " : "", reason);
    if (json_get_str(entry, "remedy"))
        buf_printf(&line, "  [needs %s]", json_get_str(entry, "remedy"));
    if (json_get_int(entry, "count") > 1)
        buf_printf(&line, "  x%lld", json_get_int(entry, "count"));
    return text_printable(buf_str(&line));
}

static bool is_wanted(const struct view *view, const json_t *entry)
{
    if (view->decision && !streq(view->decision, json_get_str(entry, "decision")))
        return false;
    if (view->host.port != 0 && view->host.port != json_get_int(entry, "port"))
        return false;
    struct host_pattern host;
    return view->host.kind == PATTERN_ANY ||
           (!host_pattern_parse(json_get_text(entry, "host"), &host) && host_patterns_overlap(&view->host, &host));
}

static void collect(json_t *entry, void *context)
{
    struct view *view = context;
    view->dropped += json_get_int(entry, "dropped");
    if (!json_get_str(entry, "decision") || !is_wanted(view, entry))
        return;

    if (view->line_count == view->line_capacity) {
        view->line_capacity = MAX(64, 2 * view->line_capacity);
        view->lines = xreallocarray(view->lines, view->line_capacity, sizeof *view->lines);
    }
    const char *sandbox = view->current->name;
    view->lines[view->line_count] = (struct line){
        .time = json_get_int(entry, "time"),
        .order = view->line_count,
        .text = view->json ? format_json(entry, sandbox) : format_text(entry, view->names_sandbox ? sandbox : NULL),
    };
    view->line_count++;
}

static int compare_lines(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

static bool is_removed(const struct source *source)
{
    struct stat status;
    return fstat(source->reader.dir, &status) < 0 || status.st_nlink == 0;
}

/* Prints the last `limit` of the entries that are new, and forgets sandboxes that are gone. */
static int print_new(struct view *view, size_t limit, struct error *err)
{
    for (size_t i = 0; i < view->source_count;) {
        struct source *source = &view->sources[i];
        bool removed = is_removed(source);
        view->current = source;
        int r = network_log_read(&source->reader, collect, view, err);
        if (r < 0)
            return r;
        if (removed) {
            source_free(source);
            *source = view->sources[--view->source_count];
        } else {
            i++;
        }
    }

    if (view->line_count > 0)
        qsort(view->lines, view->line_count, sizeof *view->lines, compare_lines);
    for (size_t i = view->line_count - MIN(limit, view->line_count); i < view->line_count; i++)
        puts(view->lines[i].text);
    clear_lines(view);
    if (fflush(stdout) != 0)
        return error_errno(err, "cannot write to standard output");
    if (view->dropped > 0)
        notice("%lld entries came faster than the log's limit and were not kept", view->dropped);
    view->dropped = 0;
    return 0;
}

static int add_source(struct view *view, const char *name, struct error *err)
{
    for (size_t i = 0; i < view->source_count; i++)
        if (streq(view->sources[i].name, name))
            return 0;

    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = sandbox_load(name, &sandbox, err);
    int dir = r < 0 ? r : sandbox_open_dir(&sandbox, err);
    if (dir < 0)
        return dir;
    if (view->source_count == 0)
        network_await_log(&sandbox);
    view->sources = xreallocarray(view->sources, view->source_count + 1, sizeof *view->sources);
    view->sources[view->source_count++] = (struct source){ xstrdup(sandbox.name), NETWORK_LOG_READER(dir) };
    return 0;
}

static int add_all_sources(struct view *view, struct error *err)
{
    AUTO_STRV struct strv names = { 0 };
    int r = sandbox_list_names(&names, err);
    STRV_EACH(name, &names) {
        if (r >= 0 && (r = add_source(view, name, err)) == -ENOENT) {
            error_clear(err); /* it was removed meanwhile */
            r = 0;
        }
    }
    return r;
}

static int follow(struct view *view, bool all, struct error *err)
{
    int r = 0;
    for (unsigned turn = 1; r >= 0 && (all || view->source_count > 0); turn++) {
        /* This wakes early only when the reader of our output has gone, as `head` does. */
        if (poll(&(struct pollfd){ .fd = STDOUT_FILENO }, 1, FOLLOW_INTERVAL_MS) > 0)
            break;
        if (all && turn % TURNS_BETWEEN_SEARCHES == 0)
            r = add_all_sources(view, err);
        if (r >= 0)
            r = print_new(view, SIZE_MAX, err);
    }
    return r;
}

static int read_filters(const struct args *args, struct view *view, uint64_t *limit, struct error *err)
{
    const char *count = args_value(args, "limit"), *host = args_value(args, "host") ?: "*";
    if (count && !slice_to_uint(slice_of(count), SIZE_MAX, limit))
        return error_set(err, -EINVAL, "--limit takes a number, not '%s'", count);
    const char *problem = host_pattern_parse(host, &view->host);
    if (problem)
        return error_set(err, -EINVAL, "--host %s: %s", host, problem);
    view->decision = args_value(args, "decision");
    if (view->decision && !streq(view->decision, "allow") && !streq(view->decision, "deny"))
        return error_set(err, -EINVAL, "--decision takes allow or deny, not '%s'", view->decision);
    return 0;
}

static int run(const struct args *args, struct error *err)
{
    bool all = args->operands.len == 0;
    CLEANUP(view_free) struct view view = { .json = args_flag(args, "json"), .names_sandbox = all };
    uint64_t limit = SIZE_MAX;
    int r = read_filters(args, &view, &limit, err);
    if (r >= 0)
        r = all ? add_all_sources(&view, err) : add_source(&view, args->operands.items[0], err);
    if (r >= 0)
        r = print_new(&view, limit, err);
    return r >= 0 && args_flag(args, "follow") ? follow(&view, all, err) : r;
}

const struct command command_network_log = {
    .name = "log",
    .summary = "Show what was allowed and refused, and by which rule",
    .usage = "[SANDBOX]",
    .completion.sandboxes = true,
    .details = "Without SANDBOX, shows every sandbox. Each HTTP or HTTPS request has its method and path.\n"
               "A bypassed host, or another protocol, has one entry for each connection.",
    .options =
        (const struct option[]){
            { "follow", 'f', NULL, "Keep showing new entries" },
            { "limit", 'n', "N", "Start with only the last N entries" },
            { "decision", 0, "allow|deny", "Only entries with this decision",
              .completion.words = WORDS("allow", "deny") },
            { "host", 0, "PATTERN", "Only entries for these hosts" },
            { "json", 0, NULL, "One JSON object a line" },
            { 0 },
        },
    .max_operands = 1,
    .run = run,
};
