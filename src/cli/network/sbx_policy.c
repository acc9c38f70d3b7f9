/* `sbx policy`, put in the words of `kitbox network`. */
#include <arpa/inet.h>

#include "base/alloc.h"
#include "cli/commands.h"
#include "cli/network/network.h"
#include "store/record.h"

static int call(const struct args *args, const struct command *command, struct strv *words, struct error *err)
{
    return command_call(args->root, command, "sbx policy", words->items, err);
}

/* The sandbox comes from --sandbox, or stands first as it did in earlier versions. */
static int find_scope(const struct args *args, const char **ret, struct error *err)
{
    *ret = args_value(args, "sandbox");
    if (*ret && args->operands.len == 2)
        return error_set(err, -EINVAL, "unexpected operand '%s'; separate hosts by commas", args->operands.items[1]);
    if (!*ret && args->operands.len < 2)
        return error_set(err, -EINVAL,
                         "kitbox has no rules for all sandboxes at once; name one with --sandbox, or put "
                         "the hosts in a Kit that each one uses");
    *ret = *ret ?: args->operands.items[0];
    return 0;
}

static bool is_range(const char *resource)
{
    AUTO_FREE char *address = xstrndup(resource, strcspn(resource, "/"));
    struct in6_addr parsed;
    return strchr(resource, '/') && (inet_pton(AF_INET, address, &parsed) || inet_pton(AF_INET6, address, &parsed));
}

static int add_rules(const struct args *args, const char *verb, struct error *err)
{
    const char *sandbox;
    int r = find_scope(args, &sandbox, err);
    if (r < 0)
        return r;
    AUTO_STRV struct strv words = { 0 };
    struct slice rest = slice_of(args->operands.items[args->operands.len - 1]);
    for (struct slice part; slice_take_field(&rest, ',', &part);) {
        AUTO_FREE char *resource = slice_dup(slice_trim(part));
        if (streq(resource, "**") && streq(verb, "allow"))
            strv_add(&words, "--policy=allow");
        else
            strv_add_owned(&words, xasprintf("--%s-%s=%s", verb, is_range(resource) ? "cidr" : "host", resource));
    }
    if (words.len == 0)
        return error_set(err, -EINVAL, "the list of hosts is empty");
    strv_add(&words, "--");
    strv_add(&words, sandbox);
    return call(args, &command_network_proxy, &words, err);
}

static int run_allow(const struct args *args, struct error *err)
{
    return add_rules(args, "allow", err);
}

static int run_deny(const struct args *args, struct error *err)
{
    return add_rules(args, "block", err);
}

static int run_check(const struct args *args, struct error *err)
{
    const char *sandbox;
    int r = find_scope(args, &sandbox, err);
    if (r < 0)
        return r;
    AUTO_STRV struct strv words = { 0 };
    if (args_flag(args, "json"))
        strv_add(&words, "--json");
    strv_add(&words, "--");
    strv_add(&words, sandbox);
    strv_add(&words, args->operands.items[args->operands.len - 1]);
    return call(args, &command_network_check, &words, err);
}

static int run_ls(const struct args *args, struct error *err)
{
    AUTO_STRV struct strv all = { 0 };
    int r = args->operands.len > 0 ? 0 : sandbox_list_names(&all, err);
    STRV_EACH(name, args->operands.len > 0 ? &args->operands : &all) {
        AUTO_STRV struct strv words = { 0 };
        strv_add(&words, "--");
        strv_add(&words, name);
        if (r == 0 && all.len > 0)
            printf("%s%s:\n", name == all.items[0] ? "" : "\n", name);
        r = r != 0 ? r : call(args, &command_network_proxy, &words, err);
    }
    return r;
}

static const struct option scope_options[] = {
    { "sandbox", 0, "SANDBOX", "The sandbox whose rules are meant", .completion.sandboxes = true },
    { 0 },
};

static const struct option check_options[] = {
    { "", .include = scope_options },
    { "json", 0, NULL, "Print the answer as JSON" },
    { 0 },
};

#define ON_NETWORK(verb, what, operand, table, function)                                                               \
    (&(const struct command){ .name = (verb),                                                                          \
                              .summary = (what),                                                                       \
                              .subcommands =                                                                           \
                                  (const struct command *const[]){ &(const struct command){ .name = "network",         \
                                                                                            .summary = (what),         \
                                                                                            .usage = (operand),        \
                                                                                            .options = (table),        \
                                                                                            .min_operands = 1,         \
                                                                                            .max_operands = 2,         \
                                                                                            .run = (function) },       \
                                                                   NULL } })

static const struct command command_policy_ls = {
    .name = "ls",
    .alias = "list",
    .summary = "Show the rules in force",
    .usage = "[SANDBOX]",
    .completion.sandboxes = true,
    .max_operands = 1,
    .run = run_ls,
};

static const struct command *const subcommands[] = {
    ON_NETWORK("allow", "Allow hosts or address ranges", "HOST[,HOST...]", scope_options, run_allow),
    ON_NETWORK("deny", "Refuse hosts or address ranges", "HOST[,HOST...]", scope_options, run_deny),
    ON_NETWORK("check", "Say whether a connection would pass", "URL|HOST[:PORT]", check_options, run_check),
    &command_network_log,
    &command_policy_ls,
    &command_sbx_approval,
    NULL,
};

const struct command command_sbx_policy = {
    .name = "policy",
    .summary = "See and change what a sandbox can reach",
    .subcommands = subcommands,
};
