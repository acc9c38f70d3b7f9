#include <stdio.h>

#include "base/text.h"
#include "cli/kit/kit.h"
#include "cli/kit/options.h"
#include "cli/output.h"
#include "kit/report.h"
#include "planner/source.h"

static void print_json(const struct kit *kit, const struct error *failure)
{
    json_t *errors = report_to_json(kit->problems, "error");
    if (failure && json_array_size(errors) == 0) {
        AUTO_FREE char *message = text_printable(failure->message);
        json_array_append_new(errors, json_pack("{ss ss}", "severity", "error", "message", message));
    }
    AUTO_JSON json_t *result = json_pack("{sb so so}", "valid", !failure, "errors", errors, "warnings",
                                         report_to_json(kit->problems, "warning"));
    output_json(result);
}

static int check_kit(const struct args *args, struct member *member, struct error *err)
{
    const char *ref = args->operands.items[0];
    struct pull_options pull;
    int r = kit_pull_from_args(args, &pull, err);
    if (r < 0)
        return r;
    r = source_load(ref, SOURCE_TO_CHECK, NULL, &pull, member, err);
    if (r < 0)
        return r;
    if (member->plain_image)
        return error_set(err, -EINVAL, "%s is an image without a Kit descriptor", ref);
    return 0;
}

static int run(const struct args *args, struct error *err)
{
    AUTO_MEMBER struct member member = { 0 };
    int r = check_kit(args, &member, err);
    if (args_flag(args, "json")) {
        print_json(&member.kit, r < 0 ? err : NULL);
        return r < 0 ? EXIT_FAILED : 0;
    }

    if (r < 0 && (member.kit.descriptor || json_array_size(member.kit.problems) == 0))
        return r;
    AUTO_FREE char *report = report_render(&member.kit, member.kit.problems);
    if (*report)
        fprintf(stderr, "%s\n", report);
    if (r < 0)
        return EXIT_FAILED;
    output_line("%s: valid %s", member.kit.label, json_string_value(member_field(&member, "kind")));
    return 0;
}

const struct command command_kit_validate = {
    .name = "validate",
    .summary = "Check a descriptor, and show every error with its position",
    .usage = "FILE|DIR|REF",
    .details = "A lone file is judged as a descriptor. A folder is judged with the recipe and the files that its\n"
               "descriptor names. An image is judged as a published Kit.",
    .options = (const struct option[]){ { "json", 0, NULL, "Print {valid, errors, warnings}" },
                                        { "", .include = kit_pull_options },
                                        { NULL } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
