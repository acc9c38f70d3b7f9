/* `kit resolve` and `kit lock`, which show and pin the same plan. */
#include <stdio.h>

#include "base/fs.h"
#include "cli/kit/kit.h"
#include "cli/kit/options.h"
#include "cli/output.h"
#include "compose/lock.h"
#include "planner/planner.h"

static const struct option composition_options[] = {
    { "kit", 0, "REF", "Add a mixin; may be repeated" },
    { "kit-arg", 0, "[KIT.]NAME=VALUE", "Set a create-phase arg; may be repeated" },
    { "", .include = build_arg_options },
    { "env", 'e', "NAME=VALUE", "Set a variable that kit.env references see; may be repeated" },
    { "", .include = kit_pull_options },
    { NULL },
};

static int make_plan(const struct args *args, json_t **ret_plan, struct error *err)
{
    AUTO_STRV struct strv kits = { 0 };
    AUTO_STRV struct strv kit_args = { 0 };
    AUTO_JSON json_t *env = json_object();
    args_values(args, "kit", &kits);
    args_values(args, "kit-arg", &kit_args);
    struct plan_request request = {
        .workload = args->operands.items[0],
        .kits = kits,
        .kit_args = kit_args,
        .env = env,
        .locked = args_value(args, "locked"),
    };
    AUTO_JSON json_t *build_args = json_object();
    int r = args_assignments(args, "env", env, err);
    if (r < 0)
        return r;
    r = kit_pull_from_args(args, &request.pull, err);
    if (r < 0)
        return r;
    r = args_assignments(args, "build-arg", build_args, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *unused = json_copy(build_args);
    request.pull.build_args = build_args;
    request.pull.unused_args = unused;
    r = planner_make(&request, ret_plan, err);
    if (r < 0)
        return r;
    return sources_check_build_args_used(unused, err);
}

static void print_json(const json_t *plan)
{
    json_t *kits = json_array();
    JSON_EACH(kit, json_object_get(plan, "kits"))
        json_array_append_new(kits,
                              json_pack("{sO sO sO sO sO}", "ref", json_object_get(kit, "ref"), "digest",
                                        json_object_get(kit, "digest"), "name", json_object_get(kit, "name"), "kind",
                                        json_object_get(kit, "kind"), "surface", json_object_get(kit, "surface")));
    AUTO_JSON json_t *result = json_pack("{so sO sO}", "kits", kits, "surface", json_object_get(plan, "surface"),
                                         "skipped", json_object_get(plan, "skipped"));
    output_json(result);
}

static void print_text(const json_t *plan)
{
    kit_print_table(json_object_get(plan, "kits"));
    putchar('\n');
    kit_print_surface(json_object_get(plan, "surface"), json_object_get(plan, "kits"));
    JSON_EACH(skip, json_object_get(plan, "skipped")) {
        if (skip_index == 0)
            puts("Skipped:");
        output_line("  %s  [%s, %s]: %s", json_get_text(skip, "type"), json_get_text(skip, "kit"),
                    json_get_text(skip, "path"), json_get_text(skip, "reason"));
    }
}

static int run_resolve(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *plan = NULL;
    int r = make_plan(args, &plan, err);
    if (r == 0)
        (args_flag(args, "json") ? print_json : print_text)(plan);
    return r;
}

static int run_lock(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *plan = NULL;
    int r = make_plan(args, &plan, err);
    if (r < 0)
        return r;
    AUTO_FREE char *text = lock_render(plan);
    const char *path = args_value(args, "output");
    if (!path || streq(path, "-")) {
        fputs(text, stdout);
        return 0;
    }
    r = replace_file_at(AT_FDCWD, path, slice_of(text), 0644, true);
    return r < 0 ? error_code(err, r, "cannot write %s", path) : 0;
}

const struct command command_kit_resolve = {
    .name = "resolve",
    .summary = "Compose Kits, and show their order and what they ask for together",
    .usage = "WORKLOAD",
    .details = "Every known type counts as granted. A sandbox gets less where this host skips an optional request.",
    .options = (const struct option[]){ { "", .include = composition_options },
                                        { "locked", 0, "FILE", "Refuse unless it stays within this lock file",
                                          .is_path = true },
                                        { "json", 0, NULL, "Print {kits, surface, skipped}" },
                                        { NULL } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run_resolve,
};

const struct command command_kit_lock = {
    .name = "lock",
    .summary = "Pin the digests, args and permissions of a composition",
    .usage = "WORKLOAD",
    .details = "`kitbox run --locked FILE` then runs exactly those, or refuses. The file holds the values of "
               "--kit-arg.",
    .options =
        (const struct option[]){ { "", .include = composition_options },
                                 { "output", 'o', "FILE", "Write it here, not to standard output", .is_path = true },
                                 { NULL } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run_lock,
};
