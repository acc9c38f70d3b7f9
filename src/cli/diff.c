#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "base/alloc.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"

enum {
    WIDEST_NAME = 60,
    WIDEST_BAR = 40,
};

static char *name_of(const json_t *change)
{
    const char *from = json_get_str(change, "from");
    AUTO_FREE char *name = xasprintf("%s%s%s", from ?: "", from ? " => " : "", json_get_text(change, "path"));
    return text_printable(name);
}

static void print_bar(char mark, json_int_t lines, json_int_t most, const char *color)
{
    json_int_t width = most > WIDEST_BAR ? (lines * WIDEST_BAR + most - 1) / most : lines;
    bool is_colored = width > 0 && output_wants_color(STDOUT_FILENO);
    fputs(is_colored ? color : "", stdout);
    while (width-- > 0)
        putchar(mark);
    fputs(is_colored ? "\033[m" : "", stdout);
}

static void print_stat(const json_t *changes)
{
    size_t width = 0;
    json_int_t most = 0, added = 0, removed = 0;
    JSON_EACH(change, changes) {
        AUTO_FREE char *name = name_of(change);
        width = MAX(width, MIN(strlen(name), WIDEST_NAME));
        most = MAX(most, json_get_int(change, "added") + json_get_int(change, "removed"));
    }
    JSON_EACH(change, changes) {
        AUTO_FREE char *name = name_of(change);
        json_int_t plus = json_get_int(change, "added"), minus = json_get_int(change, "removed");
        if (json_get_bool(change, "binary"))
            printf(" %-*s |   Bin", (int)width, name);
        else
            printf(" %-*s | %5" JSON_INTEGER_FORMAT "%s", (int)width, name, plus + minus, plus + minus > 0 ? " " : "");
        print_bar('+', plus, most, "\033[32m");
        print_bar('-', minus, most, "\033[31m");
        putchar('\n');
        added += plus;
        removed += minus;
    }
    size_t count = json_array_size(changes);
    if (count > 0)
        printf(" %zu file%s changed, %" JSON_INTEGER_FORMAT " insertion%s(+), %" JSON_INTEGER_FORMAT " deletion%s(-)\n",
               count, count == 1 ? "" : "s", added, added == 1 ? "" : "s", removed, removed == 1 ? "" : "s");
}

static int print_list(const struct args *args, struct diff_request *request, struct error *err)
{
    request->counts_lines = args_flag(args, "stat");
    AUTO_JSON json_t *result = NULL;
    int r = kitbox_diff(request, &result, err);
    if (r < 0)
        return r;
    if (args_flag(args, "json"))
        output_json(result);
    else
        print_stat(json_object_get(result, "changes"));
    return 0;
}

static int show_with_pager(int patch, struct error *err)
{
    /* These options have less show colours, and end at once if all fits on the screen. */
    static const char script[] =
        "export LESS=\"${LESS-FRX}\"; [ -n \"${PAGER+set}\" ] || PAGER=$(command -v less); eval \"${PAGER:-cat}\"";
    lseek(patch, 0, SEEK_SET);
    struct spawn spawn = { .argv = (const char *const[]){ "/bin/sh", "-c", script, NULL },
                           .fds = (const int[]){ patch, STDOUT_FILENO, STDERR_FILENO },
                           .fd_count = 3 };
    pid_t pid;
    int r = spawn_process(&spawn, &pid, err);
    if (r < 0)
        return r;
    /* Ctrl-C is the pager's to handle. If it ended us, the shell and the pager would both read the terminal. */
    signal(SIGINT, SIG_IGN);
    int status = spawn_wait(pid);
    return status == 126 || status == 127 ? error_set(err, -ENOENT, "the pager cannot be run; mend or unset PAGER") : 0;
}

/* The patch is made whole first. A private sandbox can neither start nor stop while its files are read. */
static int page_patch(struct diff_request *request, struct error *err)
{
    AUTO_CLOSE int patch = memfd_create("patch", MFD_CLOEXEC);
    if (patch < 0)
        return error_errno(err, "cannot make a file in memory");
    request->patch = patch;
    request->is_for_terminal = true;
    request->is_colored = output_wants_color(STDOUT_FILENO);
    AUTO_JSON json_t *result = NULL;
    int r = kitbox_diff(request, &result, err);
    if (r < 0 || lseek(patch, 0, SEEK_END) == 0)
        return r;
    return show_with_pager(patch, err);
}

static int run(const struct args *args, struct error *err)
{
    struct diff_request request = { .operand = args->operands.len > 0 ? args->operands.items[0] : NULL,
                                    .since = args_value(args, "since"),
                                    .paths = &args->rest,
                                    .patch = -1 };
    if (args_flag(args, "json") || args_flag(args, "stat"))
        return print_list(args, &request, err);
    if (isatty(STDOUT_FILENO))
        return page_patch(&request, err);
    request.patch = STDOUT_FILENO;
    AUTO_JSON json_t *result = NULL;
    return kitbox_diff(&request, &result, err);
}

const struct command command_diff = {
    .name = "diff",
    .summary = "Show what has changed in a workspace since the latest run or start",
    .usage = "[SANDBOX|DIR] [-- PATH...]",
    .details =
        "For a private workspace, it shows what the sandbox has changed and is not applied yet. It reads the files\n"
        "themselves and runs no git. On a terminal the patch is coloured, and shown with $PAGER or less.",
    .options =
        (const struct option[]){
            { "since", 0, "CHECKPOINT", "Compare with the one that has this id or name" },
            { "stat", 0, NULL, "Only count the lines of each file" },
            { "json", 0, NULL, "Print {changes: [{path, change, held, from?}], uncovered, repositories}" },
            { 0 },
        },
    .completion.sandboxes = true,
    .max_operands = 1,
    .takes_rest = true,
    .run = run,
};
