#include "base/alloc.h"
#include "base/dirs.h"
#include "cli/commands.h"

static const struct option runtime_options[] = {
    { "adapter", 0, "PATH", "The runtime's adapter; kitbox's own is kitbox-adapter" },
    { "base", 0, "IMAGE", "The fixtures' base image, with bash, curl, git and python3: oci:DIR[:TAG] or a reference" },
    { "only", 0, "GLOB", "Run only the checks whose name, or one of whose ids, matches; repeatable" },
    { "jobs", 'j', "NUMBER", "Run this many checks at once; the default is 1" },
    { "mock-address", 0, "IP", "The IPv4 address of this host at which mock origins listen; the default is 127.0.0.1" },
    { "list", 0, NULL, "Show the checks and their ids, and run none" },
    { "json", 0, NULL, "Print JSON" },
    { 0 },
};

/* The suite is a program of its own, in tools/conformance, and takes the same options. */
static int run_runtime(const struct args *args, struct error *err)
{
    if (!args_flag(args, "adapter") && !args_flag(args, "list"))
        return error_set(err, -EINVAL, "missing --adapter PATH; see 'kitbox conformance runtime --help'");
    AUTO_STRV struct strv argv = { 0 };
    strv_add_owned(&argv, dir_program("kitbox-runtime-suite"));
    for (const struct option *option = runtime_options; option->name; option++) {
        AUTO_STRV struct strv values = { 0 };
        if (option->value)
            args_values(args, option->name, &values);
        else if (args_flag(args, option->name))
            strv_add_owned(&argv, xasprintf("--%s", option->name));
        STRV_EACH(value, &values)
            strv_add_owned(&argv, xasprintf("--%s=%s", option->name, value));
    }
    execv(argv.items[0], argv.items);
    return error_errno(err, "cannot start %s, which needs /usr/bin/python3", argv.items[0]);
}

static const struct command runtime = {
    .name = "runtime",
    .summary = "Judge any runtime through its adapter",
    .details = "The exit status is 1 if a check fails.",
    .options = runtime_options,
    .run = run_runtime,
};

const struct command command_conformance = {
    .name = "conformance",
    .summary = "Judge a runtime or a Kit against the specification",
    .subcommands = (const struct command *const[]){ &command_conformance_kit, &runtime, NULL },
};
