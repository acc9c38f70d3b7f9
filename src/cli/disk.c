/* df and prune. */
#include "base/alloc.h"
#include "base/text.h"
#include "caps/kit_registry/kit_registry.h"
#include "caps/skills.h"
#include "caps/storage.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/table.h"
#include "image/closure.h"
#include "image/prune.h"
#include "image/store.h"
#include "sandbox/sweep.h"
#include "sandbox/usage.h"
#include "store/state.h"

static int add_usage(json_t *rows, const char *kind, const char *name, const char *path, struct error *err)
{
    AUTO_STRV struct strv paths = { 0 };
    strv_add(&paths, path);
    uint64_t bytes = 0;
    int r = usage_measure(&paths, &bytes, err);
    json_array_append_new(rows, json_pack("{s:s, s:s*, s:I}", "kind", kind, "name", name, "bytes", (json_int_t)bytes));
    return r;
}

static int add_sandboxes(json_t *rows, struct error *err)
{
    AUTO_JSON json_t *sandboxes = NULL;
    int r = state_query("SELECT name, 'sandboxes/' || id AS path FROM sandboxes ORDER BY name", NULL, &sandboxes, err);
    JSON_EACH(row, sandboxes)
        r = r < 0 ? r : add_usage(rows, "sandbox", json_get_text(row, "name"), json_get_text(row, "path"), err);
    return r;
}

static int add_volumes(json_t *rows, struct error *err)
{
    AUTO_JSON json_t *volumes = NULL;
    int r = storage_list(&volumes, err);
    JSON_EACH(volume, volumes) {
        AUTO_FREE char *name = xasprintf("%s:%s", json_get_text(volume, "owner"), json_get_text(volume, "path"));
        AUTO_FREE char *path = xasprintf("volumes/%s", json_get_text(volume, "id"));
        if (r == 0 && json_get_str(volume, "folder"))
            r = add_usage(rows, json_get_text(volume, "kind"), name, path, err);
    }
    return r;
}

/* Their blobs are counted here, once each, and no longer under `images`. */
static void add_unpushed(json_t *rows, json_t *images)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_JSON json_t *unpushed = store_list_references(TAGGED_ORIGIN), *counted = json_object();
    JSON_EACH_KEY(name, digest, unpushed) {
        AUTO_JSON json_t *blobs = json_array();
        closure_list(json_string_value(digest), blobs, &ignored);
        json_int_t bytes = 0;
        JSON_EACH(blob, blobs) {
            bytes += json_object_get(counted, json_get_text(blob, "digest")) ? 0 : json_get_int(blob, "size");
            json_object_set_new(counted, json_get_text(blob, "digest"), json_true());
        }
        json_array_append_new(rows, json_pack("{s:s, s:s, s:I}", "kind", "built", "name", name, "bytes", bytes));
        json_object_set_new(images, "bytes", json_integer(MAX(json_get_int(images, "bytes") - bytes, 0)));
    }
}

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
    AUTO_JSON json_t *rows = json_array();
    AUTO_STRV struct strv unused = { 0 };
    AUTO_FREE char *skills = skills_store(NULL);
    uint64_t reclaimable = 0;
    int r = store_hold(err);
    if (r == 0)
        r = add_sandboxes(rows, err);
    if (r == 0)
        r = add_volumes(rows, err);
    if (r == 0)
        r = add_usage(rows, "images", NULL, STORE_FOLDER, err);
    if (r == 0)
        add_unpushed(rows, json_array_get(rows, json_array_size(rows) - 1));
    if (r == 0)
        r = add_usage(rows, "pushed Kits", NULL, KIT_REGISTRY_FOLDER, err);
    if (r == 0)
        r = add_usage(rows, "skills", NULL, skills, err);
    if (r == 0)
        r = usage_find_unused(false, &unused, err);
    if (r == 0)
        r = usage_measure(&unused, &reclaimable, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *report = json_pack("{s:O, s:I}", "usage", rows, "reclaimable", (json_int_t)reclaimable);
    if (args_flag(args, "json"))
        output_json(report);
    else
        print_usage(rows, reclaimable);
    return 0;
}

const struct command command_df = {
    .name = "df",
    .summary = "Show the disk space that sandboxes, volumes and images take",
    .options = (const struct cli_option[]){ { "json", 0, NULL, "Print JSON" }, { 0 } },
    .run = run_df,
};

static int run_prune(const struct args *args, struct error *err)
{
    bool dry = args_flag(args, "dry-run");
    if (!dry)
        sweep_now();
    AUTO_STRV struct strv unused = { 0 };
    uint64_t bytes = 0;
    int r = dry ? store_hold(err) : store_hold_alone(err);
    if (r == 0)
        r = usage_find_unused(args_flag(args, "all"), &unused, err);
    if (r == 0)
        r = usage_measure(&unused, &bytes, err);
    if (r == 0 && !dry)
        r = prune_remove(&unused, err);
    AUTO_FREE char *size = text_size(bytes);
    if (r == 0)
        printf("%s %s\n", dry ? "Would free" : "Freed", size);
    return r;
}

const struct command command_prune = {
    .name = "prune",
    .summary = "Remove the layers and blobs that no sandbox or template uses",
    .details = "Sandboxes, templates and volumes stay, and so do Kits from `kit build -t` until they are pushed.\n"
               "It waits for pulls that are under way.",
    .options = (const struct cli_option[]){ { "dry-run", 0, NULL, "Only say how much would be freed" },
                                            { "all", 'a', NULL, "Also remove built Kits that were never pushed" },
                                            { 0 } },
    .run = run_prune,
};
