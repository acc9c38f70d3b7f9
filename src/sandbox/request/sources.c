#include "sandbox/request/sources.h"

#include "base/alloc.h"
#include "build/git.h"
#include "image/manifest.h"
#include "image/reference.h"
#include "planner/source.h"
#include "sandbox/request/request.h"
#include "sandbox/revision.h"
#include "store/builtin.h"
#include "workspace/exposure.h"

#define BUILD_ARG_FORM "[KIT.]NAME=VALUE"

char *sources_absolute(const char *reference)
{
    const char *layout = after_prefix(reference, "oci:");
    if (layout ? layout[0] == '/' : reference[0] == '/' || !source_is_path(reference))
        return xstrdup(reference);
    /* A link that a sandbox could have made stays in the path, for the planner to refuse. */
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_FREE char *real = layout || exposure_check_path(reference, &ignored) < 0 ? NULL : realpath(reference, NULL);
    AUTO_FREE char *cwd = getcwd(NULL, 0);
    if (real)
        return take_ptr(&real);
    return xasprintf("%s%s/%s", layout ? "oci:" : "", cwd ?: ".", layout ?: reference);
}

static char *real_or_same(const char *path)
{
    return realpath(path, NULL) ?: xstrdup(path);
}

char *sources_canonical(const char *reference)
{
    if (source_is_path(reference))
        return real_or_same(reference);
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_REFERENCE struct reference parsed = { 0 };
    if (streq(reference, "host") || builtin_exists(reference) || after_prefix(reference, GIT_PREFIX) ||
        reference_parse(reference, &parsed, &ignored) < 0)
        return xstrdup(reference);
    AUTO_FREE char *origin = parsed.layout ? real_or_same(parsed.layout) : reference_origin(&parsed);
    return xasprintf("%s %s", origin, reference_version(&parsed));
}

bool sources_name_kit(const char *reference, const json_t *kit)
{
    AUTO_FREE char *given = sources_canonical(reference), *stored = sources_canonical(json_get_text(kit, "ref"));
    AUTO_FREE char *pinned = xasprintf("%s %s", json_get_text(kit, "origin"), json_get_text(kit, "digest"));
    return streq(given, stored) || streq(given, pinned);
}

int sources_pull_options(const char *when, bool quiet, struct pull_options *ret, struct error *err)
{
    static const char *const names[] = { [PULL_MISSING] = "missing", [PULL_ALWAYS] = "always", [PULL_NEVER] = "never" };
    TABLE_EACH(name, names)
        if (streq(*name, when ?: "missing")) {
            *ret = (struct pull_options){ .policy = (enum pull_policy)(name - names), .quiet = quiet };
            return 0;
        }
    return error_set(err, -EINVAL, "--pull is always, missing or never, not '%s'", when);
}

int sources_signer(const struct signer_request *request, json_t **ret, struct error *err)
{
    const char *key = request->key, *identity = request->identity, *issuer = request->issuer;
    if (!key && !identity && !issuer && !request->without_log)
        return 0;
    bool is_by_key = key && *key && !identity && !issuer, is_keyless = !key && identity && issuer;
    if (!is_by_key && !is_keyless)
        return error_set(err, -EINVAL, "give either --verify-key, or --verify-identity with --verify-issuer");

    /* A key that is no file is one of cosign's URIs. */
    AUTO_FREE char *path = key ? realpath(key, NULL) : NULL;
    AUTO_JSON json_t *signer = json_pack("{ss* ss* ss* sb}", "key", path ?: key, "identity", identity, "issuer", issuer,
                                         "noLog", request->without_log);
    if (json_object_size(signer) != (is_by_key ? 2U : 3U))
        return error_set(err, -EINVAL, "the --verify options take UTF-8");
    json_decref(*ret);
    *ret = take_ptr(&signer);
    return 0;
}

int sources_build_args(const struct strv *assignments, json_t *values, struct error *err)
{
    STRV_EACH(assignment, assignments) {
        const char *equals = strchr(assignment, '=');
        if (!equals)
            return error_set(err, -EINVAL, "--build-arg takes " BUILD_ARG_FORM);
        json_set_slice(values, (struct slice){ assignment, (size_t)(equals - assignment) }, json_string(equals + 1));
    }
    return 0;
}

int sources_check_build_args_used(const json_t *unused, struct error *err)
{
    const char *name = json_object_iter_key(json_object_iter((json_t *)unused));
    return !name ? 0
                 : error_set(err, -EINVAL,
                             "--build-arg: no Kit that is built here has the build-phase arg \"%s\"; "
                             "use its name under args, not its buildArg",
                             name);
}

/* Build args and the signer stay with the sandbox, so that a recreate builds and verifies as its create did. */
static int add_build_args(const struct option_use *use, struct settings *settings, struct error *err)
{
    if (!settings->build_args)
        settings->build_args = json_object();
    return sources_build_args(&use->values, settings->build_args, err);
}

static bool builds_alike(UNUSED const struct option_use *use, const struct settings *given,
                         const struct sandbox *existing)
{
    return revision_builds_alike(existing, given->build_args);
}

const struct option build_arg_options[] = {
    { "build-arg", 0, BUILD_ARG_FORM, "Give a value to a build-phase arg of a Kit that is built; repeatable",
      .field = OPTION_FIELD(struct sandbox_request, build_args), .apply = add_build_args, .applies_always = true,
      .reuse = REUSE_MUST_AGREE, .agrees = builds_alike },
    { 0 },
};

static int choose_signer(const struct option_use *use, struct settings *settings, struct error *err)
{
    return sources_signer(&use->request->signer, &settings->signer, err);
}

static bool is_set(const json_t *kit)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_IMAGE struct image image = { 0 };
    if (!json_get_str(kit, "built") || image_load_stored(json_get_text(kit, "built"), &image, &ignored) < 0)
        return false;
    AUTO_JSON json_t *descriptor = json_loads(json_get_text(image.annotations, DESCRIPTOR_ANNOTATION), 0, NULL);
    return json_array_size(json_object_get(descriptor, "kits")) > 0;
}

static int check_signer(const struct option_use *use, const struct sandbox *draft, struct error *err)
{
    JSON_EACH(kit, json_object_get(draft->plan, "kits"))
        if (!revision_is_authored(kit) || is_set(kit))
            return 0;
    return error_refuse(err,
                        "--%s would verify nothing: it covers Kits from a registry, and not folders, built-in Kits, "
                        "base images or templates; drop it, or use a signed Kit",
                        use->name);
}

static bool has_same_signer(UNUSED const struct option_use *use, const struct settings *given,
                            const struct sandbox *existing)
{
    return json_equal(given->signer, existing->settings.signer);
}

/* The four options make one setting. */
#define PART_OF_SIGNER(member)                                                                                         \
    .field = OPTION_FIELD(struct signer_request, member), .apply = choose_signer, .check_effect = check_signer,        \
    .reuse = REUSE_MUST_AGREE, .agrees = has_same_signer

const struct option signer_options[] = {
    { "verify-key", 0, "KEY", "Use Kits from registries only if cosign finds them signed with this key",
      .is_path = true, PART_OF_SIGNER(key) },
    { "verify-identity", 0, "IDENTITY", "The same for a keyless signature; it needs --verify-issuer",
      PART_OF_SIGNER(identity) },
    { "verify-issuer", 0, "URL", "The OIDC issuer of that identity", PART_OF_SIGNER(issuer) },
    { "verify-without-log", 0, NULL, "Accept a signature that is in no transparency log", PART_OF_SIGNER(without_log) },
    { 0 },
};
