/* df and prune. */
#include "base/alloc.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/table.h"
#include "sandbox/kitbox.h"

static void print_usage(const json_t *rows, uint64_t reclaimable)
{
    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "KIND", "NAME", "SIZE");
    uint64_t total = 0;
    JSON_EACH(row, rows) {
        total += (uint64_t)json_get_int(row, "bytes");
        AUTO_FREE char *size = text_size((uint64_t)json_get_int(row, "bytes"));
        table_add(&table, json_get_str(row, "kind"), json_get_str(row, "name"), size);
    }
    table_print(&table);
    AUTO_FREE char *all = text_size(total), *spare = text_size(reclaimable);
    printf("\n%s in all, of which 'kitbox prune' would free %s\n", all, spare);
}

static int run_df(const struct args *args, struct error *err)
{
    AUTO_JSON json_t *report = NULL;
    int r = kitbox_disk_usage(&report, err);
    if (r < 0)
        return r;
    if (args_flag(args, "json"))
        output_json(report);
    else
        print_usage(json_object_get(report, "usage"), (uint64_t)json_get_int(report, "reclaimable"));
    return 0;
}

const struct command command_df = {
    .name = "df",
    .summary = "Show the disk space that sandboxes, volumes, checkpoints and images take",
    .options = (const struct option[]){ { "json", 0, NULL, "Print JSON" }, { 0 } },
    .run = run_df,
};

static int run_prune(const struct args *args, struct error *err)
{
    struct prune_request request = { .dry_run = args_flag(args, "dry-run"), .all = args_flag(args, "all") };
    uint64_t bytes = 0;
    int r = kitbox_prune(&request, &bytes, err);
    if (r < 0)
        return r;
    AUTO_FREE char *size = text_size(bytes);
    printf("%s %s\n", request.dry_run ? "Would free" : "Freed", size);
    return 0;
}

const struct command command_prune = {
    .name = "prune",
    .summary = "Remove the layers and blobs that no sandbox or template uses, and expired checkpoints",
    .details = "Sandboxes, templates and volumes stay, and so do Kits from `kit build -t` until they are pushed.\n"
               "It waits for pulls that are under way.",
    .options = (const struct option[]){ { "dry-run", 0, NULL, "Only say how much would be freed" },
                                        { "all", 'a', NULL, "Also remove built Kits that were never pushed" },
                                        { 0 } },
    .run = run_prune,
};
