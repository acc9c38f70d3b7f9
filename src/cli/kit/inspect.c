#include "cli/kit/kit.h"
#include "cli/kit/options.h"
#include "cli/output.h"
#include "compose/compose.h"
#include "kit/args.h"
#include "kit/requests.h"
#include "planner/source.h"

static void print_field(const char *label, const json_t *value)
{
    AUTO_STRV struct strv list = { 0 };
    json_to_strv(value, &list);
    AUTO_FREE char *joined = strv_join(&list, "; ");
    struct slice text = slice_trim(slice_of(json_string_value(value) ?: joined));
    if (text.len > 0)
        output_line("%-13s%.*s", label, SLICE_ARGS(text));
}

static void print_args(const json_t *args)
{
    if (json_object_size(args) > 0)
        output_line("Args:");
    JSON_EACH_KEY(name, arg, args) {
        const char *fallback = json_get_str(arg, "default"), *description = json_get_str(arg, "description");
        output_line("  %s%s%s (%s%s)%s%s", name, fallback ? "=" : "", fallback ?: "",
                    json_get_bool(arg, "required") ? "required, " : "",
                    arg_phase_of(arg) == ARGS_BUILD ? "set at build" : "set with --kit-arg", description ? ": " : "",
                    description ?: "");
    }
}

static void print_requests(const json_t *items)
{
    AUTO_JSON json_t *requests = requests_of(items);
    if (json_array_size(requests) > 0)
        output_line("Capabilities:");
    JSON_EACH(request, requests) {
        const char *label = json_get_str(request, "description") ?: json_get_str(request, "name");
        bool grouped = strstr(json_get_text(request, "path"), ".group.");
        output_line("  %s%s%s%s%s", json_get_text(request, "type"),
                    json_get_bool(request, "optional") ? " (optional)" : "", grouped ? " (in a group)" : "",
                    label ? ": " : "", label ?: "");
    }
}

static void print_text(const struct member *member, const json_t *surface)
{
    static const char *const fields[][2] = {
        { "Name", "displayName" },      { "Kind", "kind" },           { "Version", "version" },
        { "About", "description" },     { "Author", "author" },       { "Source", "sourceUrl" },
        { "Licenses", "licenses" },     { "Provides", "provides" },   { "Requires", "requires" },
        { "Integrates", "integrates" }, { "Conflicts", "conflicts" },
    };
    output_line("%-13s%s", "Reference", member->ref);
    output_line("%-13s%s", "Digest", member->digest);
    TABLE_EACH(field, fields)
        print_field((*field)[0], member_field(member, (*field)[1]));
    JSON_EACH(kit, member_field(member, "kits"))
        print_field(kit_index == 0 ? "Made of" : "", json_object_get(kit, "ref"));
    print_args(member_field(member, "args"));
    print_requests(member_field(member, "capabilities"));
    kit_print_surface(surface, NULL);
}

static int run(const struct args *args, struct error *err)
{
    struct pull_options pull;
    AUTO_MEMBER struct member member = { 0 };
    AUTO_JSON json_t *surface = NULL;
    int r = kit_pull_from_args(args, &pull, err);
    if (r == 0)
        r = source_load(args->operands.items[0], SOURCE_TO_READ, NULL, &pull, &member, err);
    if (r == 0)
        r = compose_asked(&member, &surface, err);
    if (r < 0)
        return r;
    if (!args_flag(args, "json")) {
        print_text(&member, surface);
        return 0;
    }
    AUTO_JSON json_t *result = json_pack("{ss ss ss sO sO}", "ref", member.ref, "origin", member.origin, "digest",
                                         member.digest, "descriptor", member.kit.written, "surface", surface);
    output_json(result);
    return 0;
}

const struct command command_kit_inspect = {
    .name = "inspect",
    .summary = "Show what a Kit is and what it asks for",
    .usage = "REF",
    .details = "Builds nothing and fetches no layer. Args are at their defaults.",
    .options = (const struct option[]){ { "json", 0, NULL, "Print {ref, origin, digest, descriptor, surface}" },
                                        { "", .include = kit_pull_options },
                                        { NULL } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
