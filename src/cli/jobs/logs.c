#include <stdio.h>

#include "base/slice.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "sandbox/kitbox.h"

static int read_request(const struct args *args, struct log_request *ret, struct error *err)
{
    const char *tail = args_value(args, "tail");
    *ret = (struct log_request){ .follows = args_flag(args, "follow"), .has_tail = tail && !streq(tail, "all") };
    if (ret->has_tail && !slice_to_uint(slice_of(tail), UINT32_MAX, &ret->tail))
        return error_set(err, -EINVAL, "--tail takes a number of lines, or 'all'; not '%s'", tail);
    if (ret->follows && args_flag(args, "json"))
        return error_set(err, -EINVAL, "--json prints one object, which cannot follow a job; drop -f or --json");
    return 0;
}

static int print_json(const struct sandbox *sandbox, json_t *hooks, const json_t *job,
                      const struct log_request *request, struct error *err)
{
    json_t *output = NULL;
    int r = job ? kitbox_read_job_output(sandbox, job, request, &output, err) : 0;
    if (r < 0)
        return r;
    AUTO_JSON json_t *result = json_pack("{s:O, s:o*}", "hooks", hooks, "job", output);
    output_json(result);
    return 0;
}

static int run(const struct args *args, struct error *err)
{
    struct log_request request;
    int r = read_request(args, &request, err);
    if (r < 0)
        return r;
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    r = kitbox_find(args->operands.items[0], &sandbox, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *hooks = NULL, *job = NULL;
    r = kitbox_logs(&sandbox, &hooks, err);
    if (r < 0)
        return r;
    r = kitbox_find_logged_job(&sandbox, args->operands.items[1], &job, err);
    if (r < 0)
        return r;
    if (args_flag(args, "json"))
        return print_json(&sandbox, hooks, job, &request, err);
    if (request.has_tail)
        json_array_clear(hooks);
    JSON_EACH(log, hooks) {
        printf("%s:\n", json_get_text(log, "hook"));
        for (struct slice rest = slice_of(json_get_text(log, "output")), line; slice_take_field(&rest, '\n', &line);)
            printf("  | %.*s\n", SLICE_ARGS(line));
    }
    fflush(stdout);
    return job ? kitbox_show_job_output(&sandbox, job, &request, &standard_streams, err) : 0;
}

static const struct option options[] = {
    { "follow", 'f', NULL, "Go on until the job ends" },
    { "tail", 'n', "LINES", "Show only the job's last lines" },
    { "json", 0, NULL, "Print {hooks: [{hook, output}], job: {id, output}}" },
    { 0 },
};

const struct command command_logs = {
    .name = "logs",
    .summary = "Show what a sandbox's hooks printed, and then a job's output",
    .usage = "SANDBOX [JOB]",
    .completion.sandboxes = true,
    .details = "Without JOB, the latest run is meant.",
    .options = options,
    .min_operands = 1,
    .max_operands = 2,
    .run = run,
};
