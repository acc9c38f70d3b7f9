#include "caps/kit_registry/kit_registry.h"
#include "cli/kit/kit.h"
#include "cli/output.h"

static int run(UNUSED const struct args *args, UNUSED struct error *err)
{
    AUTO_STRV struct strv references = { 0 };
    kit_registry_list(&references);
    STRV_EACH(reference, &references)
        output_line("%s", reference);
    return 0;
}

const struct command command_kit_pushed = {
    .name = "pushed",
    .summary = "List the Kits that sandboxes pushed through kit-registry@1",
    .details = "Each line is a reference. To remove a repository, delete its folder.",
    .run = run,
};
