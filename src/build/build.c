#include "build/build.h"

#include "base/alloc.h"
#include "base/digest.h"
#include "base/env.h"
#include "build/steps.h"
#include "image/closure.h"
#include "image/manifest.h"
#include "image/store.h"
#include "judge/judge.h"
#include "kit/formats.h"

#define LAST_EPOCH 253402300799 /* the end of the year 9999 */

void build_free(struct build *build)
{
    free(build->digest);
    free(build->content_key);
    recipe_free(&build->recipe);
    json_decref(build->recipe_args);
    json_decref(build->descriptor);
    json_decref(build->staged);
    json_decref(build->images);
}

int build_parse_platforms(const char *list, struct strv *platforms, struct error *err)
{
    static const char *const spellings[][2] = {
        { "x86_64", "amd64" }, { "amd64/v1", "amd64" }, { "aarch64", "arm64" }, { "arm64/v8", "arm64" }
    };
    for (struct slice rest = slice_of(list), given; slice_take_field(&rest, ',', &given);) {
        struct slice machine = slice_trim(given);
        if (!slice_take_prefix(&machine, "linux/") ||
            !spelled_with(machine, LOWER DIGITS, LOWER DIGITS "_/", LOWER DIGITS))
            return error_set(err, -EINVAL, "a platform is linux/ARCHITECTURE[/VARIANT], not \"%.*s\"",
                             SLICE_ARGS(given));
        TABLE_EACH(pair, spellings)
            if (slice_is(machine, (*pair)[0]))
                machine = slice_of((*pair)[1]);
        strv_add_owned(platforms, xasprintf("linux/%.*s", SLICE_ARGS(machine)));
    }
    strv_sort_unique(platforms);
    return 0;
}

static int read_epoch(json_int_t *ret, struct error *err)
{
    const char *text = env_text(ENV_SOURCE_DATE_EPOCH);
    uint64_t seconds = 0;
    if (*text && !slice_to_uint(slice_of(text), LAST_EPOCH, &seconds))
        return error_set(err, -EINVAL, "SOURCE_DATE_EPOCH must be a count of seconds, not \"%s\"", text);
    *ret = *text ? (json_int_t)seconds : -1;
    return 0;
}

static json_t *empty_images(const struct strv *platforms)
{
    AUTO_JSON json_t *names =
        platforms && platforms->len > 0 ? json_from_strv(platforms) : json_pack("[s+]", "linux/", host_architecture);
    json_t *images = json_array();
    JSON_EACH(name, names)
        json_array_append_new(images, json_pack("{sO s{} s[]}", "platform", name, "config", "layers"));
    return images;
}

/* Takes ownership of `value`. */
static char *digest_of_json(json_t *value)
{
    AUTO_JSON json_t *owned = value;
    AUTO_FREE char *text = json_canonical(owned);
    return digest_of(slice_of(text));
}

/* The list is a set's recipe: it decides which registries the host calls, and what it brings into a sandbox. */
static int prepare_set(struct build *build, struct error *err)
{
    build->content_key = digest_of_json(json_incref(json_object_get(build->descriptor, "kits")));
    return (build->confirm ? build->confirm(build, err) : 0) ?: set_merge(build, err);
}

int build_prepare(struct build *build, struct error *err)
{
    build->images = empty_images(build->platforms);
    declare_own(build);
    int r = read_epoch(&build->epoch, err);
    if (r == 0 && build->recipe_text)
        r = content_prepare(build, err);
    if (r == 0 && member_field(build->source, "kits"))
        r = prepare_set(build, err);
    if (r < 0)
        return error_wrap(err, r, "cannot build %s", build->source->ref);
    build->digest = digest_of_json(json_pack("[O O s s? s?]", build->descriptor, build->staged, build->stem,
                                             build->content_key, build->recipe_text));
    return 0;
}

static bool is_whole(const char *digest)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_JSON json_t *blobs = json_array();
    return closure_list(digest, blobs, &ignored) == 0;
}

static int make_image(struct build *build, char **ret_digest, struct error *err)
{
    struct idmap map;
    idmap_for_host(AGENT_ID, AGENT_ID, &map);
    /* Once before the builder, so that a wrong descriptor costs no build, and once with the derived provides. */
    int r = declare_check(build, err);
    if (r == 0)
        r = build->recipe_text ? content_make(build, &map, err) : set_fetch_layers(build, &map, err);
    if (r == 0 && build->recipe_text && member_is_workload(build->source))
        r = packages_derive(build, &map, err) ?: declare_check(build, err);
    if (r == 0)
        r = assemble(build, &map, ret_digest, err);
    if (r == 0)
        r = judge_before_export(build->source->ref, BUILT_ORIGIN, *ret_digest, &map, build->pull, err);
    JSON_EACH(image, build->recipe_text ? build->images : NULL)
        r = r < 0 ? r : content_remember(build, image, json_get_text(image, "digest"), err);
    return r;
}

int build_finish(struct build *build, char **ret_digest, struct error *err)
{
    int r = store_hold(err);
    if (r < 0)
        return r;
    AUTO_FREE char *key =
        digest_of_json(json_pack("[s O I s]", build->digest, build->images, build->epoch, KITBOX_VERSION));
    AUTO_FREE char *digest = store_get_reference(BUILT_ORIGIN, key);
    bool afresh = build->no_cache || build->pull->policy == PULL_ALWAYS;
    if (afresh || !digest || !is_whole(digest) || (build->recipe_text && content_is_outdated(build, digest))) {
        free(take_ptr(&digest));
        r = make_image(build, &digest, err);
        if (r == 0)
            r = store_put_reference(BUILT_ORIGIN, key, digest, err);
    }
    *ret_digest = take_ptr(&digest);
    return r < 0 ? error_wrap(err, r, "cannot build %s", build->source->ref) : 0;
}
