#include "sandbox/revision.h"

#include "base/alloc.h"
#include "base/fs.h"
#include "base/text.h"
#include "build/git.h"
#include "compose/lock.h"
#include "compose/narrow.h"
#include "compose/plan.h"
#include "image/reference.h"
#include "image/store.h"
#include "planner/planner.h"
#include "planner/source.h"
#include "sandbox/revision_plan.h"
#include "workspace/exposure.h"

/* What the steps of one revision share. */
struct reading {
    const struct sandbox *sandbox;
    const json_t *plan; /* in full, also while grants are withheld */
    const json_t *lock; /* may be null */
    struct pull_options pull;
};

void revision_free(struct revision *revision)
{
    json_decref(revision->plan);
    settings_free(&revision->settings);
    *revision = (struct revision){ 0 };
}

/* Such a path names something else in each command. */
static bool is_descriptor_path(const char *path)
{
    return after_prefix(path, "/dev/fd/") || after_prefix(path, "/proc/") || streq(path, "/dev/stdin");
}

int revision_read_lock(const char *path, struct followed_lock *ret, struct error *err)
{
    AUTO_JSON json_t *lock = NULL;
    int r = planner_read_lock(path, &lock, err);
    if (r < 0)
        return r;
    struct stat st;
    bool is_file = stat(path, &st) == 0 && S_ISREG(st.st_mode) && !is_descriptor_path(path);
    /* Links stay unresolved, so that one which the user points at another lock is followed. */
    AUTO_FREE char *cwd = path[0] == '/' ? NULL : getcwd(NULL, 0);
    AUTO_FREE char *absolute = cwd ? path_join(cwd, after_prefix(path, "./") ?: path) : xstrdup(path);
    if (is_file && !text_is_utf8(slice_of(absolute)))
        return error_set(err, -EINVAL, "the path of %s is not UTF-8; rename it", path);
    json_decref(ret->lock);
    ret->lock = take_ptr(&lock);
    text_replace(&ret->path, is_file ? take_ptr(&absolute) : NULL);
    return 0;
}

/* A sandbox that can write the lock's folder could otherwise leave a pipe there, which would block every command. */
static int reread_lock(const char *path, struct followed_lock *ret, struct error *err)
{
    struct stat st;
    if (stat(path, &st) == 0 && !S_ISREG(st.st_mode))
        return error_set(err, -EINVAL, "the lock file %s is no longer a regular file", path);
    int r = exposure_check_path(path, err);
    return r < 0 ? r : revision_read_lock(path, ret, err);
}

static int follow_lock(const char *given, struct revision *revision, struct error *err)
{
    struct followed_lock *locked = &revision->settings.locked;
    if (!given && !locked->path)
        return 0;
    AUTO_JSON json_t *before = json_incref(locked->lock);
    AUTO_FREE char *path = xstrdup(given ?: locked->path);
    int r = given ? revision_read_lock(path, locked, err) : reread_lock(path, locked, err);
    if (r < 0)
        return r;
    if (!json_equal(before, locked->lock)) {
        revision->changed = true;
        revision->exposed = !given && exposure_touches(path);
    }
    return 0;
}

bool revision_is_authored(const json_t *kit)
{
    const char *ref = json_get_text(kit, "ref");
    return json_get_bool(kit, "builtin") || source_is_path(ref) || after_prefix(ref, GIT_PREFIX);
}

static bool is_in_registry(const json_t *kit)
{
    return !revision_is_authored(kit) && !after_prefix(json_get_text(kit, "ref"), LAYOUT_PREFIX);
}

/* The digest that a Kit from a registry should have. A tag that the store has forgotten says nothing new. */
static char *wanted_digest(const struct reading *reading, const json_t *kit)
{
    const char *ref = json_get_text(kit, "ref"), *digest = json_get_text(kit, "digest");
    const char *pin = json_get_str(lock_find(reading->lock, ref, digest), "digest");
    if (pin)
        return xstrdup(pin);
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_REFERENCE struct reference parsed = { 0 };
    char *tagged = reference_parse(ref, &parsed, &ignored) < 0
                       ? NULL
                       : store_get_reference(json_get_text(kit, "origin"), reference_version(&parsed));
    return tagged ?: xstrdup(digest);
}

static bool is_same_source(const json_t *kit, const struct member *member)
{
    return streq(json_get_str(kit, "digest"), member->digest) && streq(json_get_str(kit, "origin"), member->origin);
}

/* A descriptor may be a link out of its folder. */
static bool is_exposed(const struct member *member)
{
    const char *layout = after_prefix(member->origin, LAYOUT_PREFIX);
    if (layout)
        return exposure_touches(layout);
    return member->origin[0] == '/' && (exposure_touches(member->origin) || exposure_touches(member->kit.label));
}

/* Notes whether the Kit's source is still the one in the plan. No signature is checked, since nothing is used yet. */
static int compare_source(const struct reading *reading, const json_t *kit, struct revision *revision,
                          struct error *err)
{
    const char *ref = json_get_text(kit, "ref");
    bool asks_origin = reading->pull.policy == PULL_ALWAYS;
    if (streq(ref, "host") || is_descriptor_path(ref) ||
        (after_prefix(ref, GIT_PREFIX) && !asks_origin && !git_is_stored(ref)))
        return 0;
    if (is_in_registry(kit) && (!asks_origin || reading->lock)) {
        AUTO_FREE char *digest = wanted_digest(reading, kit);
        revision->changed |= !streq(digest, json_get_str(kit, "digest"));
        return 0;
    }
    struct pull_options pull = reading->pull;
    pull.signer = NULL;
    AUTO_MEMBER struct member member = { 0 };
    int r = source_load(ref, SOURCE_TO_REVISE, NULL, &pull, &member, err);
    if (r < 0 || is_same_source(kit, &member))
        return r;
    revision->changed = true;
    revision->exposed |= is_exposed(&member);
    return 0;
}

/* What the user gave for an arg that the Kit no longer has is dropped, so that losing an arg cannot hold up a change. */
static json_t *args_for(const struct reading *reading, const json_t *kit, const struct member *member)
{
    if (reading->lock)
        return json_deep_copy(json_object_get(lock_find(reading->lock, member->ref, member->digest), "args"));
    json_t *given = json_object();
    JSON_EACH_KEY(name, value, json_object_get(kit, "givenArgs"))
        if (json_object_get(member_field(member, "args"), name))
            json_object_set(given, name, value);
    return given;
}

static int load_member(const struct reading *reading, const json_t *kit, struct member *member, struct error *err)
{
    AUTO_FREE char *pin = is_in_registry(kit) ? wanted_digest(reading, kit) : NULL;
    struct pull_options pull = reading->pull;
    /* Whatever was to be asked of a registry has been, by compare_source(). */
    pull.policy = pull.policy == PULL_NEVER ? PULL_NEVER : PULL_MISSING;
    if (streq(pin, json_get_str(kit, "digest")))
        pull.signer = NULL;
    int r = source_load(json_get_text(kit, "ref"), SOURCE_TO_REVISE, pin, &pull, member, err);
    if (r < 0)
        return r;
    if (member->plain_image && kit != plan_workload(reading->plan))
        return error_refuse(err, "%s is an image without a Kit descriptor, so it cannot be a mixin", member->ref);
    member->given = args_for(reading, kit, member);
    return reading->lock ? lock_check_digest(reading->lock, member->ref, member->digest, err) : 0;
}

static int make_plan(const struct reading *reading, const json_t *env, json_t **ret, struct error *err)
{
    AUTO_MEMBERS struct members members = { 0 };
    JSON_EACH(kit, json_object_get(reading->plan, "kits")) {
        int r = load_member(reading, kit, members_add(&members), err);
        if (r < 0)
            return r;
    }
    return revision_compose(reading->sandbox, &members, reading->lock, env, ret, err);
}

static struct reading begin_reading(const struct sandbox *sandbox, const struct settings *settings,
                                    struct pull_options pull)
{
    pull.build_args = settings->build_args;
    pull.signer = settings->signer;
    pull.settings = settings;
    return (struct reading){ sandbox, plan_in_full(sandbox->plan), settings->locked.lock, pull };
}

int revision_make(const struct sandbox *sandbox, const char *locked, const struct pull_options *pull,
                  struct revision *ret, struct error *err)
{
    ret->settings = settings_copy(&sandbox->settings);
    int r = follow_lock(locked, ret, err);
    if (r < 0)
        return r;
    struct reading reading = begin_reading(sandbox, &ret->settings, *pull);
    JSON_EACH(kit, json_object_get(reading.plan, "kits")) {
        r = compare_source(&reading, kit, ret, err);
        if (r < 0) {
            ret->unreadable = kit;
            return r;
        }
    }
    if (!ret->changed && !json_get_bool(reading.plan, "partial"))
        return 0;
    return make_plan(&reading, ret->settings.env, &ret->plan, err);
}

int revision_depends_on(const struct sandbox *sandbox, const json_t *env, struct error *err)
{
    const json_t *stored = sandbox->settings.env;
    AUTO_JSON json_t *joined = json_deep_copy(stored), *without = NULL, *with = NULL;
    json_object_update(joined, (json_t *)env);
    if (json_equal(joined, stored))
        return 0;
    struct reading reading = begin_reading(sandbox, &sandbox->settings, (struct pull_options){ PULL_NEVER, true });
    /* Kits that cannot be read are for revision_make() to report. */
    AUTO_ERROR struct error unreadable = { 0 };
    if (make_plan(&reading, stored, &without, &unreadable) < 0)
        return 0;
    int r = make_plan(&reading, joined, &with, err);
    if (r < 0)
        return r;
    static const char *const parts[] = { "capabilities", "network", "outdated" };
    TABLE_EACH(part, parts) {
        const json_t *a = json_object_get(without, *part), *b = json_object_get(with, *part);
        if ((a || b) && !json_equal(a, b))
            return 1;
    }
    return 0;
}

static char *digest_with(const json_t *kit, struct pull_options pull)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_MEMBER struct member member = { 0 };
    pull.signer = NULL;
    source_load(json_get_text(kit, "ref"), SOURCE_TO_REVISE, NULL, &pull, &member, &ignored);
    return take_ptr(&member.digest);
}

bool revision_builds_alike(const struct sandbox *sandbox, const json_t *build_args)
{
    struct reading reading = begin_reading(sandbox, &sandbox->settings, (struct pull_options){ PULL_NEVER, true });
    AUTO_JSON json_t *joined = json_deep_copy(reading.pull.build_args) ?: json_object();
    AUTO_JSON json_t *unused = json_deep_copy(build_args);
    json_object_update(joined, (json_t *)build_args);
    if (json_equal(joined, reading.pull.build_args))
        return true;
    struct pull_options changed = reading.pull;
    changed.build_args = joined;
    changed.unused_args = unused;
    JSON_EACH(kit, json_object_get(reading.plan, "kits")) {
        if (!revision_is_authored(kit))
            continue;
        AUTO_FREE char *before = digest_with(kit, reading.pull), *after = digest_with(kit, changed);
        if (!before || !streq(before, after))
            return false;
    }
    return json_object_size(unused) == 0;
}
