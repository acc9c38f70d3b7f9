#include <stdio.h>

#include "build/signature.h"
#include "cli/commands.h"
#include "cli/kit/options.h"
#include "image/manifest.h"

static int run(const struct args *args, struct error *err)
{
    const char *reference = args->operands.items[0];
    if (reference[0] == '.' || reference[0] == '/')
        return error_set(err, -EINVAL, "%s is a folder, which needs no pulling; an OCI layout is written oci:%s",
                         reference, reference);

    struct pull_options options = { .policy = PULL_ALWAYS, .quiet = args_flag(args, "quiet") };
    AUTO_IMAGE struct image image = { 0 };
    AUTO_JSON json_t *signer = NULL;
    int r = signer_from_args(args, &signer, err);
    if (r < 0)
        return r;
    r = image_resolve(reference, &options, &image, err);
    if (r < 0)
        return r;
    r = signature_verify(signer, image.origin, image.digest, err);
    if (r < 0)
        return r;
    struct idmap map;
    idmap_for_host(AGENT_ID, AGENT_ID, &map);
    r = image_unpack(image.origin, image.layers, &map, &options, err);
    if (r < 0)
        return r;

    if (!options.quiet && !json_object_get(image.annotations, DESCRIPTOR_ANNOTATION))
        notice("%s is an image with no Kit descriptor", reference);
    puts(image.digest);
    return 0;
}

const struct command command_kit_pull = {
    .name = "pull",
    .summary = "Fetch and unpack a Kit, so that it runs with no network",
    .usage = "REF",
    .details = "REF is a registry reference or oci:DIR[:TAG]. A tag is always looked up again.\nPrints the digest.",
    .options =
        (const struct option[]){ { "quiet", 'q', NULL, "Show no progress" }, { "", .include = signer_options }, { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run,
};
