#include "cli/kit_options.h"

#include "base/alloc.h"

const struct cli_option build_arg_options[] = {
    { "build-arg", 0, "[KIT.]NAME=VALUE", "Give a value to a build-phase arg of a Kit that is built; repeatable" },
    { 0 },
};

const struct cli_option signer_options[] = {
    { "verify-key", 0, "KEY", "Use Kits from registries only if cosign finds them signed with this key" },
    { "verify-identity", 0, "IDENTITY", "The same for a keyless signature; it needs --verify-issuer" },
    { "verify-issuer", 0, "URL", "The OIDC issuer of that identity" },
    { "verify-without-log", 0, NULL, "Accept a signature that is in no transparency log" },
    { 0 },
};

int build_args_from_args(const struct args *args, json_t *values, struct error *err)
{
    AUTO_STRV struct strv settings = { 0 };
    args_values(args, "build-arg", &settings);
    STRV_EACH(setting, &settings) {
        const char *equals = strchr(setting, '=');
        if (!equals || json_object_setn_new(values, setting, (size_t)(equals - setting), json_string(equals + 1)) < 0)
            return error_set(err, -EINVAL, "--build-arg takes [KIT.]NAME=VALUE, in UTF-8");
    }
    return 0;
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
