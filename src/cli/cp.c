
#include "base/alloc.h"
#include "cli/commands.h"
#include "sandbox/kitbox.h"

/* The path in SANDBOX:PATH, or null for a path on the host. */
static const char *inner_path(const char *operand)
{
    size_t len = strcspn(operand, ":/");
    return operand[len] == ':' && len > 0 && operand[0] != '.' ? operand + len + 1 : NULL;
}

static int run(const struct args *args, struct error *err)
{
    const char *source = args->operands.items[0], *destination = args->operands.items[1];
    if (!inner_path(source) == !inner_path(destination))
        return error_set(err, -EINVAL,
                         "exactly one of SRC and DST must be SANDBOX:PATH; write a host path that has "
                         "a colon as ./PATH");
    if (streq(source, "-") || streq(destination, "-") || !*source || !*destination)
        return error_set(err, -EINVAL, "cp takes paths; for a tar stream, use 'kitbox exec -i SANDBOX tar'");
    const char *inner = inner_path(source) ? source : destination;
    AUTO_FREE char *name = xstrndup(inner, strcspn(inner, ":"));
    AUTO_SANDBOX struct sandbox sandbox = { 0 };
    int r = kitbox_find(name, &sandbox, err);
    if (r < 0)
        return r;
    struct copy_request request = {
        .into_sandbox = inner == destination,
        .source = inner_path(source) ?: source,
        .destination = inner_path(destination) ?: destination,
        .user = args_value(args, "user"),
        .follow_link = args_flag(args, "follow-link"),
    };
    return kitbox_copy(&sandbox, &request, err);
}

static const struct option options[] = {
    { "follow-link", 'L', NULL, "If SRC is a symbolic link, copy what it leads to" },
    { "user", 'u', "USER[:GROUP]", "Write into the sandbox as this user" },
    { 0 },
};

const struct command command_cp = {
    .name = "cp",
    .summary = "Copy files between the host and a sandbox",
    .usage = "SANDBOX:SRC DST | SRC SANDBOX:DST",
    .details = "If DST is a folder, SRC goes inside it; SRC/. copies only the contents. A relative path in the\n"
               "sandbox starts at its first workspace. Set-id bits, devices, pipes and sockets are left behind.",
    .options = options,
    .min_operands = 2,
    .max_operands = 2,
    .run = run,
};
