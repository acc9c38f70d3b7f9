#include <stdio.h>

#include "caps/table.h"
#include "cli/commands.h"
#include "isolate/isolate.h"

static int run(const struct args *args, struct error *err)
{
    enum isolation backend;
    int r = isolate_choose(args_value(args, "isolation") ?: "auto", args_value(args, "accel"), &backend, err);
    if (r < 0)
        return r;
    AUTO_STRV struct strv types = { 0 };
    caps_list(backend, &types);
    STRV_EACH(type, &types)
        puts(type);
    return 0;
}

static const struct option options[] = {
    { "isolation", 0, "KIND", "auto (the default), vm or ns" },
    { "accel", 0, "KIND", "kvm (the default) or tcg, as for 'create'" },
    { 0 },
};

const struct command command_capabilities = {
    .name = "capabilities",
    .summary = "List the capability types that sandboxes enforce",
    .options = options,
    .run = run,
};
