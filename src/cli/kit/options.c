#include "cli/kit/options.h"

#include "base/alloc.h"

const struct cli_option kit_pull_options[] = {
    { "pull", 0, "WHEN", "Ask the registry: always, missing (the default) or never" },
    { NULL },
};

const struct cli_option build_arg_options[] = {
    { "build-arg", 0, "[KIT.]NAME=VALUE", "Give a value to a build-phase arg of a Kit that is built; repeatable" },
    { 0 },
};

const struct cli_option signer_options[] = {
    { "verify-key", 0, "KEY", "Use Kits from registries only if cosign finds them signed with this key",
      .is_path = true },
    { "verify-identity", 0, "IDENTITY", "The same for a keyless signature; it needs --verify-issuer" },
    { "verify-issuer", 0, "URL", "The OIDC issuer of that identity" },
    { "verify-without-log", 0, NULL, "Accept a signature that is in no transparency log" },
    { 0 },
};

int kit_pull_from_args(const struct args *args, struct pull_options *ret, struct error *err)
{
    static const char *const names[] = { [PULL_MISSING] = "missing", [PULL_ALWAYS] = "always", [PULL_NEVER] = "never" };
    const char *given = args_value(args, "pull") ?: "missing";
    TABLE_EACH(name, names)
        if (streq(*name, given)) {
            *ret =
                (struct pull_options){ .policy = (enum pull_policy)(name - names), .quiet = args_flag(args, "quiet") };
            return 0;
        }
    return error_set(err, -EINVAL, "--pull is always, missing or never, not '%s'", given);
}

int build_args_check_used(const json_t *unused, struct error *err)
{
    const char *name = json_object_iter_key(json_object_iter((json_t *)unused));
    return !name ? 0
                 : error_set(err, -EINVAL,
                             "--build-arg: no Kit that is built here has the build-phase arg \"%s\"; "
                             "use its name under args, not its buildArg",
                             name);
}

int signer_from_args(const struct args *args, json_t **ret, struct error *err)
{
    const char *key = args_value(args, "verify-key"), *identity = args_value(args, "verify-identity");
    const char *issuer = args_value(args, "verify-issuer");
    bool no_log = args_flag(args, "verify-without-log");
    if (!key && !identity && !issuer && !no_log)
        return 0;
    if (key ? !*key || identity || issuer : !identity || !issuer)
        return error_set(err, -EINVAL, "give either --verify-key, or --verify-identity with --verify-issuer");
    /* A key that is no file is one of cosign's URIs. */
    AUTO_FREE char *path = key ? realpath(key, NULL) : NULL;
    *ret = json_pack("{ss* ss* ss* sb}", "key", path ?: key, "identity", identity, "issuer", issuer, "noLog", no_log);
    return json_object_size(*ret) == (key ? 2U : 3U) ? 0 : error_set(err, -EINVAL, "the --verify options take UTF-8");
}
