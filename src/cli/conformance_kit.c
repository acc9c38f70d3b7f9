#include "cli/commands.h"
#include "cli/kit/options.h"
#include "cli/output.h"
#include "judge/judge.h"

static void print_report(const char *reference, const json_t *report)
{
    size_t errors = 0, warnings = 0;
    JSON_EACH(finding, json_object_get(report, "findings")) {
        const char *severity = json_get_text(finding, "severity");
        AUTO_FREE char *line = judge_describe(report, finding);
        output_line("%s: %s", severity, line);
        ++*(streq(severity, "error") ? &errors : &warnings);
    }
    AUTO_STRV struct strv platforms = { 0 };
    json_to_strv(json_object_get(report, "platforms"), &platforms);
    AUTO_FREE char *list = strv_join(&platforms, ", ");
    output_line("%s (%s) %s: %zu error%s, %zu warning%s", reference, list, errors ? "does not conform" : "conforms",
                errors, errors == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s");
}

static int run(const struct args *args, struct error *err)
{
    const char *reference = args->operands.items[0];
    if (reference[0] == '.' || reference[0] == '/')
        return error_set(err, -EINVAL,
                         "%s is a path; write an OCI layout as oci:%s, or give a Kit's folder to 'kit build', "
                         "which runs the same checks",
                         reference, reference);
    struct pull_options pull = { .policy = PULL_ALWAYS };
    int r = args_flag(args, "pull") ? kit_pull_from_args(args, &pull, err) : 0;
    AUTO_FREE char *origin = NULL, *digest = NULL;
    if (r == 0)
        r = image_gather(reference, pull.policy, &origin, &digest, err);
    if (r < 0)
        return r;

    struct idmap map;
    idmap_for_host(AGENT_ID, AGENT_ID, &map);
    AUTO_JSON json_t *report = NULL;
    r = judge_image(origin, digest, &map, &pull, &report, err);
    if (r < 0)
        return error_wrap(err, r, "cannot judge %s", reference);
    json_object_set_new(report, "digest", json_string(digest));
    if (args_flag(args, "json"))
        output_json(report);
    else
        print_report(reference, report);
    return json_get_bool(report, "conforms") ? 0 : EXIT_FAILED;
}

const struct command command_conformance_kit = {
    .name = "kit",
    .summary = "Judge a published Kit, on all its platforms, without running it",
    .usage = "REF",
    .details = "REF is a registry reference or oci:DIR[:TAG]. Each finding names its requirement.\n"
               "The exit status is 1 if there is an error. A SHOULD that is not met is only a warning.",
    .options = (const struct option[]){ { "json", 0, NULL, "Print {conforms, digest, platforms, findings}" },
                                        { "pull", 0, "POLICY", "always (the default), missing or never" },
                                        { NULL } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
