#include "cli/provisions.h"

#include "base/alloc.h"
#include "caps/ports.h"
#include "caps/resources.h"
#include "caps/table.h"
#include "cli/ssh.h"
#include "workspace/shared_sockets.h"

const struct cli_option resource_options[] = {
    { "cpus", 0, "NUMBER", "Limit CPU time to this many cores" },
    { "memory", 'm', "SIZE", "Limit memory, as in 512m or 8g" },
    { "pids-limit", 0, "NUMBER", "Limit processes and threads under ns; the default is 4096" },
    { 0 },
};

const struct cli_option socket_options[] = {
    { "share-socket", 0, "PATH", "Let the sandbox reach this Unix socket of the host's; repeatable", .is_path = true },
    { 0 },
};

const struct cli_option provision_options[] = {
    { "publish", 'p', "SPEC", "Publish [[HOST_IP:]HOST_PORT:]SANDBOX_PORT[/udp], by default on loopback; repeatable" },
    { "", .include = socket_options },
    { "", .include = resource_options },
    { "", .include = ssh_options },
    { 0 },
};

int resources_from_args(const struct args *args, struct settings *settings, struct error *err)
{
    return resources_choose(settings, args_value(args, "cpus"), args_value(args, "memory"), err)
               ?: resources_choose_processes(settings, args_value(args, "pids-limit"), err);
}

int sockets_from_args(const struct args *args, struct settings *settings, struct error *err)
{
    AUTO_STRV struct strv paths = { 0 };
    args_values(args, "share-socket", &paths);
    int r = 0;
    for (size_t i = 0; r >= 0 && i < paths.len; i++)
        r = shared_sockets_add(settings, paths.items[i], err);
    return r;
}

int provisions_from_args(const struct args *args, struct settings *settings, struct error *err)
{
    AUTO_STRV struct strv ports = { 0 };
    args_values(args, "publish", &ports);
    strv_sort_unique(&ports);
    int r = resources_from_args(args, settings, err) ?: sockets_from_args(args, settings, err);
    for (size_t i = 0; r >= 0 && i < ports.len; i++)
        r = ports_publish(settings, ports.items[i], err);
    return r < 0 ? r : ssh_from_args(args, settings, err);
}

void provisions_describe(const struct sandbox *sandbox, json_t *description)
{
    caps_describe(sandbox, description);
    json_object_set_new(description, "sockets", shared_sockets_describe(&sandbox->settings));
}

void provisions_tabulate(const json_t *description, struct table *table)
{
    JSON_EACH(port, json_object_get(description, "ports")) {
        AUTO_FREE char *outside = ports_host_text(port), *inside = ports_sandbox_text(port);
        const char *name = json_get_text(port, "name");
        AUTO_FREE char *line = xasprintf("%s -> %s%s%s", outside, inside, *name ? " " : "", name);
        table_add(table, "port", line);
    }
    JSON_EACH(path, json_object_get(description, "sockets"))
        table_add(table, "socket", json_string_value(path));
    const json_t *resources = json_object_get(description, "resources");
    AUTO_FREE char *cpus = xasprintf("%g", json_number_value(json_object_get(resources, "cpus")));
    AUTO_FREE char *memory = xasprintf("%lld MiB", json_get_int(resources, "memory") >> 20);
    if (json_object_get(resources, "cpus"))
        table_add(table, "cpus", cpus);
    if (json_object_get(resources, "memory"))
        table_add(table, "memory", memory);
    JSON_EACH(line, json_object_get(resources, "shortfalls"))
        table_add(table, "shortfall", json_string_value(line));
}
