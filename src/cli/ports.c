#include <sys/file.h>

#include "base/alloc.h"
#include "caps/ports.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/table.h"
#include "control/control.h"
#include "sandbox/create/naming.h"
#include "store/state.h"

static int tell_supervisor(const struct sandbox *sandbox, struct error *err)
{
    AUTO_CLOSE int control = control_connect(sandbox, err);
    if (control < 0)
        return control == -ESRCH ? 0 : control;
    return control_call(control, json_pack("{s:s, s:o}", "op", "publish", "ports", ports_wanted(sandbox)), NULL, err);
}

/* The rest of the record may have changed meanwhile. */
static int store_ports(void *context, struct error *err)
{
    const struct sandbox *changed = context;
    AUTO_SANDBOX struct sandbox stored = { 0 };
    int r = sandbox_load(changed->id, &stored, err);
    if (r < 0)
        return r;
    struct sandbox updated = stored;
    updated.settings.ports = changed->settings.ports;
    updated.settings.unpublished = changed->settings.unpublished;
    return sandbox_update(&updated, err);
}

static int change(const struct args *args, struct sandbox *sandbox, struct error *err)
{
    /* Under the folder's lock the sandbox does not start, and no other command changes its ports. */
    AUTO_CLOSE int dir = sandbox_open_dir(sandbox, err);
    if (dir < 0)
        return dir;
    if (TEMP_FAILURE_RETRY(flock(dir, LOCK_EX)) < 0)
        return error_errno(err, "cannot lock sandbox '%s'", sandbox->name);
    AUTO_FREE char *id = take_ptr(&sandbox->id);
    sandbox_free(sandbox);
    int r = sandbox_load(id, sandbox, err);

    AUTO_STRV struct strv dropped = { 0 }, added = { 0 };
    args_values(args, "unpublish", &dropped);
    args_values(args, "publish", &added);
    for (size_t i = 0; r >= 0 && i < dropped.len; i++)
        r = ports_unpublish(sandbox, dropped.items[i], err);
    for (size_t i = 0; r >= 0 && i < added.len; i++)
        r = ports_publish(&sandbox->settings, added.items[i], err);
    if (r >= 0)
        r = tell_supervisor(sandbox, err);
    return r < 0 ? r : state_transaction(store_ports, sandbox, err);
}

static int run(const struct args *args, struct error *err)
{
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = naming_find(args->operands.items[0], &sandbox, err);
    if (r >= 0)
        r = sandbox_check_format(&sandbox, err);
    if (r >= 0 && (args_flag(args, "publish") || args_flag(args, "unpublish")))
        r = change(args, &sandbox, err);
    if (r < 0)
        return r;

    AUTO_JSON json_t *listing = json_pack("{s:o}", "ports", ports_current(&sandbox));
    if (args_flag(args, "json")) {
        output_json(listing);
        return 0;
    }
    AUTO_TABLE struct table table = { 0 };
    table_add(&table, "HOST", "SANDBOX", "NAME", "KIT");
    JSON_EACH(port, json_object_get(listing, "ports")) {
        AUTO_FREE char *outside = ports_host_text(port), *inside = ports_sandbox_text(port);
        table_add(&table, outside, inside, json_get_str(port, "name"), json_get_str(port, "kit"));
    }
    table_print(&table);
    if (json_array_size(json_object_get(listing, "ports")) > 0 && !control_is_running(&sandbox))
        notice("sandbox '%s' is stopped; these are published when it starts", sandbox.name);
    return 0;
}

static const struct cli_option options[] = {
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
