/* `kit build` and `kit push`. */
#include <stdio.h>

#include "base/alloc.h"
#include "build/build.h"
#include "cli/kit/kit.h"
#include "cli/kit/options.h"
#include "image/closure.h"
#include "image/reference.h"
#include "image/store.h"
#include "planner/source.h"
#include "workspace/exposure.h"

static int parse_name(const char *text, struct reference *ret, struct error *err)
{
    int r = reference_parse(text, ret, err);
    if (r == 0 && (ret->layout || ret->digest))
        return error_set(err, -EINVAL, "a Kit is named [REGISTRY/]NAME[:TAG], which %s is not", text);
    return r;
}

struct outputs {
    struct strv names;
    struct reference layout;
};

static void outputs_free(struct outputs *outputs)
{
    strv_free(&outputs->names);
    reference_free(&outputs->layout);
}

static int read_outputs(const struct args *args, struct outputs *ret, struct error *err)
{
    const char *output = args_value(args, "output");
    args_values(args, "tag", &ret->names);
    if (args_flag(args, "push") && ret->names.len == 0)
        return error_set(err, -EINVAL, "--push needs a name to push to; add -t REGISTRY/NAME:TAG");
    if (output && (!after_prefix(output, LAYOUT_PREFIX) || strstr(output, "@sha256:")))
        return error_set(err, -EINVAL, "-o takes oci:DIR[:TAG]");
    if (output) {
        int r = reference_parse(output, &ret->layout, err);
        if (r < 0)
            return r;
        r = exposure_check_path(ret->layout.layout, err);
        if (r < 0)
            return r;
    }
    STRV_EACH(name, &ret->names) {
        AUTO_REFERENCE struct reference parsed = { 0 };
        int r = parse_name(name, &parsed, err);
        if (r < 0)
            return r;
        if (!ret->layout.tag)
            ret->layout.tag = take_ptr(&parsed.tag);
    }
    return 0;
}

static int read_platforms(const struct args *args, struct strv *platforms, struct error *err)
{
    AUTO_STRV struct strv lists = { 0 };
    args_values(args, "platform", &lists);
    STRV_EACH(list, &lists) {
        int r = build_parse_platforms(list, platforms, err);
        if (r < 0)
            return r;
    }
    return 0;
}

/* A misspelt --build-arg is found by reading the Kit, and so before the time for a build is spent. */
static int check_build_args(const char *source, const struct pull_options *pull, struct error *err)
{
    if (json_object_size(pull->build_args) == 0)
        return 0;
    AUTO_MEMBER struct member member = { 0 };
    int r = source_load(source, SOURCE_TO_READ, NULL, pull, &member, err);
    if (r < 0)
        return r;
    return sources_check_build_args_used(pull->unused_args, err);
}

static int deliver(const struct args *args, const struct outputs *outputs, const char *digest, struct error *err)
{
    const struct reference *layout = &outputs->layout;
    int r = layout->layout ? closure_export(digest, layout->layout, layout->tag ?: "latest", err) : 0;
    if (r < 0)
        return r;
    STRV_EACH(name, &outputs->names) {
        r = image_tag(name, digest, err);
        if (r < 0)
            return r;
    }
    if (!args_flag(args, "push"))
        return 0;
    STRV_EACH(name, &outputs->names) {
        r = image_push(name, digest, args_flag(args, "quiet"), err);
        if (r < 0)
            return r;
    }
    return 0;
}

static int run_build(const struct args *args, struct error *err)
{
    CLEANUP(outputs_free) struct outputs outputs = { 0 };
    int r = read_outputs(args, &outputs, err);
    if (r < 0)
        return r;
    struct pull_options pull;
    r = kit_pull_from_args(args, &pull, err);
    if (r < 0)
        return r;
    AUTO_JSON json_t *values = json_object(), *signer = NULL;
    r = args_assignments(args, "build-arg", values, err);
    if (r < 0)
        return r;
    r = signer_from_args(args, &signer, err);
    if (r < 0)
        return r;
    AUTO_STRV struct strv platforms = { 0 };
    r = read_platforms(args, &platforms, err);
    if (r < 0)
        return r;

    AUTO_JSON json_t *unused = json_copy(values);
    pull = (struct pull_options){ pull.policy,          args_flag(args, "quiet"), .yes = args_flag(args, "yes"),
                                  .build_args = values, .unused_args = unused,    .signer = signer };
    const char *source = args->operands.items[0];
    r = check_build_args(source, &pull, err);
    if (r < 0)
        return r;
    AUTO_MEMBER struct member member = { 0 };
    struct publishing publishing = { platforms, args_flag(args, "no-cache") };
    r = source_publish(source, &pull, &publishing, &member, err);
    if (r < 0)
        return r;
    r = deliver(args, &outputs, member.built, err);
    if (r < 0)
        return r;
    puts(member.built);
    return 0;
}

const struct command command_kit_build = {
    .name = "build",
    .summary = "Build a Kit into an ordinary OCI image",
    .usage = "DIR|FILE|git+URL",
    .details = "A recipe needs buildah or docker buildx; a set or a Kit without a recipe needs neither.\n"
               "The image goes into kitbox's store, where -t names it. Prints its digest.",
    .options =
        (const struct option[]){
            { "tag", 't', "REF", "Name it [REGISTRY/]NAME[:TAG]; repeatable" },
            { "push", 0, NULL, "Push it under each of those names" },
            { "output", 'o', "oci:DIR[:TAG]", "Also add it to an OCI layout" },
            { "", .include = build_arg_options },
            { "platform", 0, "LIST", "As in linux/amd64,linux/arm64; the default is this host's" },
            { "no-cache", 0, NULL, "Run the recipe even though it has not changed" },
            { "", .include = kit_pull_options },
            { "", .include = signer_options },
            { "yes", 'y', NULL, "Approve a recipe from git, or one that a sandbox could have changed" },
            { "quiet", 'q', NULL, "Show the builder's output only if it fails" },
            { 0 } },
    .min_operands = 1,
    .max_operands = 1,
    .run = run_build,
};

static int run_push(const struct args *args, struct error *err)
{
    const char *name = args->operands.items[0], *target = args->operands.items[args->operands.len - 1];
    AUTO_REFERENCE struct reference from = { 0 }, to = { 0 };
    int r = reference_parse(name, &from, err);
    if (r < 0)
        return r;
    r = parse_name(target, &to, err);
    if (r < 0)
        return r;
    r = store_hold(err);
    if (r < 0)
        return r;
    AUTO_FREE char *origin = from.layout ? NULL : reference_origin(&from);
    AUTO_FREE char *digest = origin ? store_get_reference(origin, reference_version(&from)) : NULL;
    if (!digest)
        return error_set(err, -ENOENT, "the store has no %s; make it with: kitbox kit build DIR -t %s", name, target);
    r = image_push(target, digest, args_flag(args, "quiet"), err);
    if (r == 0)
        puts(digest);
    return r;
}

const struct command command_kit_push = {
    .name = "push",
    .summary = "Send a built Kit to its registry",
    .usage = "REF [OTHER-REF]",
    .details = "REF is a name from `kit build -t`; with OTHER-REF it is pushed under that name instead.\n"
               "The login comes from `docker login`. Prints the digest.",
    .options = (const struct option[]){ { "quiet", 'q', NULL, "Show no progress" }, { 0 } },
    .min_operands = 1,
    .max_operands = 2,
    .run = run_push,
};
