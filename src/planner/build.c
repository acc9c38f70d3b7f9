#include "planner/build.h"

#include "base/alloc.h"
#include "base/digest.h"
#include "base/text.h"
#include "build/build.h"
#include "image/manifest.h"
#include "kit/args.h"
#include "planner/folder.h"
#include "planner/recipe_approval.h"

int planner_apply_build_args(struct member *member, const struct pull_options *pull, struct error *err)
{
    AUTO_JSON json_t *given = json_object();
    JSON_EACH_KEY(name, arg, member_field(member, "args")) {
        AUTO_FREE char *qualified = xasprintf("%s.%s", member->name, name);
        if (arg_phase_of(arg) != ARGS_BUILD)
            continue;
        json_t *value = json_object_get(pull->build_args, qualified);
        if (!value)
            value = json_object_get(pull->build_args, name);
        json_object_set(given, name, value);
        json_object_del(pull->unused_args, qualified);
        json_object_del(pull->unused_args, name);
    }
    return kit_apply_build_args(&member->kit, given, err);
}

struct job {
    struct build build;
    char *stem, *recipe;
};

static void job_free(struct job *job)
{
    build_free(&job->build);
    close_fd(&job->build.folder);
    free(job->stem);
    free(job->recipe);
}

/* Two Kits whose files are both called kit.yaml must not stage their sources in one place. */
static char *stem_of(const char *file, const struct member *member)
{
    AUTO_FREE char *stem = folder_stem(file);
    if (streq(stem, "kit") || streq(stem, "Dockerfile"))
        return xstrdup(member->name);
    return take_ptr(&stem);
}

static int prepare(const char *file, struct member *member, struct job *job, struct error *err)
{
    struct build *build = &job->build;
    build->source = member;
    job->stem = stem_of(file, member);
    build->stem = job->stem;
    if (!text_is_utf8(slice_of(job->stem)) || strchr(".", job->stem[0]))
        return error_set(err, -EINVAL, "the name of %s must be UTF-8, and must not start with a dot", file);
    build->folder = folder_open(file);
    if (build->folder < 0)
        return error_code(err, build->folder, "cannot open the folder of %s", file);
    int r = folder_read_recipe(file, &member->kit, &job->recipe, err);
    if (r < 0)
        return r;
    build->recipe_text = job->recipe;
    r = build_prepare(build, err);
    if (r < 0)
        return r;
    member->digest = xstrdup(build->digest);
    return 0;
}

static int become_published(struct member *member, const char *descriptor, struct error *err)
{
    kit_free(&member->kit);
    json_decref(take_ptr(&member->files));
    return kit_parse(member->ref, slice_of(descriptor), KIT_PUBLISHED, &member->kit, err);
}

int planner_declare(const char *file, const struct pull_options *pull, struct member *member, struct error *err)
{
    CLEANUP(job_free) struct job job = { .build = { .folder = -1, .pull = pull } };
    job.build.confirm = pull->settings ? recipe_approve : NULL;
    int r = prepare(file, member, &job, err);
    if (r < 0)
        return r;
    if (!member_field(member, "kits"))
        return 0;
    AUTO_FREE char *descriptor = json_canonical(job.build.descriptor);
    member->image = json_incref(json_object_get(json_array_get(job.build.images, 0), "config"));
    return become_published(member, descriptor, err);
}

/*
 * A file that the recipe copies may be unreadable for a moment, and a sandbox should not lose its grants for that. So the
 * Kit then counts by its declarations alone, and its content as unknown.
 */
static void recall_declarations_only(struct member *member)
{
    AUTO_JSON json_t *declared = json_pack("[O O?]", member->kit.descriptor, member->files);
    AUTO_FREE char *text = json_canonical(declared);
    member->digest = digest_of(slice_of(text));
    member->layers = json_null();
}

int planner_recall(const char *file, const struct pull_options *pull, struct member *member, struct error *err)
{
    CLEANUP(job_free)
    struct job job = { .build = { .folder = -1, .pull = pull, .confirm = recipe_approve } };
    bool is_set = member_field(member, "kits");
    member->built = xstrdup("");
    int r = prepare(file, member, &job, err);
    if (r < 0 && !is_set) {
        error_clear(err);
        recall_declarations_only(member);
        return 0;
    }
    if (r < 0)
        return r;

    json_t *image = json_array_get(job.build.images, 0);
    bool is_known = is_set || build_recall_content(&job.build, image);
    member->image = json_incref(json_object_get(image, "config"));
    member->layers = is_known ? json_incref(json_object_get(image, "layers")) : json_null();
    if (!is_set)
        return 0;
    AUTO_FREE char *descriptor = json_canonical(job.build.descriptor);
    return become_published(member, descriptor, err);
}

int planner_build(const char *file, const struct pull_options *pull, const struct publishing *publishing,
                  struct member *member, struct error *err)
{
    CLEANUP(job_free)
    struct job job = { .build = {
                           .folder = -1,
                           .pull = pull,
                           .platforms = publishing ? &publishing->platforms : NULL,
                           .no_cache = publishing && publishing->no_cache,
                           .confirm = recipe_approve,
                       } };
    int r = prepare(file, member, &job, err);
    if (r < 0)
        return r;
    r = build_finish(&job.build, &member->built, err);
    if (r < 0)
        return r;
    if (publishing)
        return 0;
    AUTO_IMAGE struct image image = { 0 };
    r = image_load_stored(member->built, &image, err);
    if (r < 0)
        return r;
    member->image = take_ptr(&image.config);
    member->layers = take_ptr(&image.layers);
    return become_published(member, json_get_text(image.annotations, DESCRIPTOR_ANNOTATION), err);
}
