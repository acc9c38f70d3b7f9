
#include "caps/ports.h"
#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/table.h"
#include "sandbox/kitbox.h"

static int run(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find(args->operands.items[0], &sandbox, err);
    if (r < 0)
        return r;
    AUTO_STRV struct strv added = { 0 }, dropped = { 0 };
    args_values(args, "publish", &added);
    args_values(args, "unpublish", &dropped);
    json_t *ports = NULL;
    r = kitbox_ports(&sandbox, &(struct ports_request){ .publish = added, .unpublish = dropped }, &ports, err);
    if (r < 0)
        return r;

    AUTO_JSON json_t *listing = json_pack("{s:o}", "ports", ports);
    if (args_flag(args, "json")) {
        output_json(listing);
        return 0;
    }
    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "HOST", "SANDBOX", "NAME", "KIT");
    JSON_EACH(port, ports) {
        AUTO_FREE char *outside = ports_host_text(port), *inside = ports_sandbox_text(port);
        table_add(&table, outside, inside, json_get_str(port, "name"), json_get_str(port, "kit"));
    }
    table_print(&table);
    if (json_array_size(ports) > 0 && !kitbox_is_running(&sandbox))
        notice("sandbox '%s' is stopped; these are published when it starts", sandbox.name);
    return 0;
}

static const struct option options[] = {
    { "publish", 'p', "SPEC", "Publish a port; repeatable" },
    { "unpublish", 0, "SPEC", "Take a port back, and close its connections; repeatable" },
    { "json", 0, NULL, "Print JSON" },
    { 0 },
};

const struct command command_ports = {
    .name = "ports",
    .summary = "List, publish or take back a sandbox's ports",
    .usage = "SANDBOX",
    .completion.sandboxes = true,
    .details = "SPEC is [[HOST_IP:]HOST_PORT:]SANDBOX_PORT[/tcp|udp]. Without HOST_IP only this host can connect, and\n"
               "without HOST_PORT a free one is chosen at each start.",
    .options = options,
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
