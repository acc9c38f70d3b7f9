#include "cli/kit/options.h"

const struct option kit_pull_options[] = {
    { "pull", 0, "WHEN", "Ask the registry: always, missing (the default) or never" },
    { NULL },
};

int kit_pull_from_args(const struct args *args, struct pull_options *ret, struct error *err)
{
    return sources_pull_options(args_value(args, "pull"), args_flag(args, "quiet"), ret, err);
}

int signer_from_args(const struct args *args, json_t **ret, struct error *err)
{
    struct signer_request request = { 0 };
    args_fill(args, signer_options, &request);
    return sources_signer(&request, ret, err);
}
