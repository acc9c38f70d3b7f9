#include "planner/source.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/digest.h"
#include "base/fs.h"
#include "base/spelling.h"
#include "base/text.h"
#include "build/git.h"
#include "build/signature.h"
#include "compose/environment.h"
#include "image/manifest.h"
#include "image/reference.h"
#include "kit/names.h"
#include "planner/folder.h"
#include "store/builtin.h"
#include "store/record.h"
#include "workspace/exposure.h"

/* The descriptor of `host`, and of an image that is no Kit. */
#define ASKS_NOTHING "{\"schemaVersion\":\"3\",\"kind\":\"workload\"}"

static bool is_for_sandbox(enum source_use use)
{
    return use == SOURCE_TO_RUN || use == SOURCE_TO_REVISE;
}

static int load_host(struct member *ret, struct error *err)
{
    ret->name = xstrdup("host");
    ret->origin = xstrdup("builtin:host");
    ret->digest = digest_of(slice_of(ASKS_NOTHING));
    ret->builtin = true;
    ret->host = true;
    ret->image = json_pack("{s[s] ss s[s]}", "Cmd", "bash", "User", "agent", "Env", "PATH=" STANDARD_PATH);
    return kit_parse("host", slice_of(ASKS_NOTHING), KIT_PUBLISHED, &ret->kit, err);
}

/* The digest covers the parsed descriptor and not its text, so comments, layout and line ends do not count. */
static char *digest_of_source(const struct member *member)
{
    AUTO_JSON json_t *all = json_pack("[O O?]", member->kit.written, member->files);
    AUTO_FREE char *text = json_canonical(all);
    return digest_of(slice_of(text));
}

static int read_descriptor(const char *file, struct kit *ret, struct error *err)
{
    AUTO_BUF struct buf text = { 0 };
    int r = read_file_at(AT_FDCWD, file, KIT_SIZE_LIMIT + 1, &text);
    if (r == -EFBIG)
        return error_set(err, r, "%s is over the size limit of 512 KiB for a descriptor", file);
    if (r < 0)
        return error_code(err, r, "cannot read %s", file);
    return kit_parse(file, buf_slice(&text), KIT_AUTHORED, ret, err);
}

/* `origin` and `name` are set here unless the caller has set them. */
static int find_descriptor(const char *path, struct member *ret, char **ret_file, bool *ret_is_folder,
                           struct error *err)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return error_errno(err, "cannot read the Kit %s", path);
    *ret_is_folder = S_ISDIR(status.st_mode);
    if (!ret->origin) {
        char *real = realpath(path, NULL);
        ret->origin = real ?: xstrdup(path);
    }
    if (!text_is_utf8(slice_of(ret->origin)))
        return error_set(err, -EINVAL, "the path %s is not UTF-8; rename it", ret->origin);

    if (*ret_is_folder) {
        AUTO_FREE char *name = NULL;
        int r = folder_find_descriptor(path, &name, err);
        if (r < 0)
            return r;
        const char *separator = path[strlen(path) - 1] == '/' ? "" : "/";
        *ret_file = xasprintf("%s%s%s", path, separator, name);
    } else {
        *ret_file = xstrdup(path);
    }
    if (!ret->name)
        ret->name = *ret_is_folder && ret->origin[1] ? xstrdup(basename(ret->origin)) : folder_stem(*ret_file);
    return 0;
}

/* `publishing` is null except for `kit build`. */
static int load_path(const char *path, enum source_use use, const struct pull_options *pull,
                     const struct publishing *publishing, struct member *ret, struct error *err)
{
    AUTO_FREE char *file = NULL;
    bool is_folder = false;
    bool is_users_path = !ret->origin; /* and not a built-in Kit or a checkout */
    int r = find_descriptor(path, ret, &file, &is_folder, err);
    if (r < 0)
        return r;
    if (is_users_path && is_for_sandbox(use)) {
        r = exposure_check_path(file, err);
        if (r < 0)
            return r;
    }
    /*
     * Every command that enters a sandbox reads its Kits again. A pipe from which one was first read is empty by then, and a
     * pipe that a sandbox has put in the descriptor's place would block each of those commands.
     */
    struct stat status;
    if (use == SOURCE_TO_REVISE && stat(file, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(err, -EINVAL, "%s is not a regular file", file);
    r = read_descriptor(file, &ret->kit, err);
    if (r < 0)
        return r;
    if (use == SOURCE_TO_CHECK)
        return is_folder ? folder_read_files(file, true, pull->settings, ret, err) : 0;

    r = planner_apply_build_args(ret, pull, err);
    if (r < 0)
        return r;
    /*
     * A descriptor that is only inspected may have been copied without the files that it names, which is no error. Those
     * that are there are read all the same, so that its digest is the one with which it would run.
     */
    r = folder_read_files(file, is_folder || is_for_sandbox(use), pull->settings, ret, err);
    if (r < 0)
        return r;

    bool has_recipe = folder_has_recipe(file, &ret->kit);
    if (publishing || (has_recipe && use == SOURCE_TO_RUN))
        return planner_build(file, pull, publishing, ret, err);
    if (has_recipe && use == SOURCE_TO_REVISE)
        return planner_recall(file, pull, ret, err);
    if (has_recipe && (use == SOURCE_TO_PLAN || (is_folder && !member_field(ret, "kits"))))
        return planner_declare(file, pull, ret, err);
    ret->digest = digest_of_source(ret);
    return 0;
}

/* The descriptor is read with the user's rights, so it must not be a link out of the repository. */
static int check_in_checkout(const char *folder, struct error *err)
{
    AUTO_FREE char *name = NULL;
    struct stat status;
    if (stat(folder, &status) == 0 && !S_ISDIR(status.st_mode))
        return 0;
    int r = folder_find_descriptor(folder, &name, err);
    if (r < 0)
        return r;
    AUTO_FREE char *file = path_join(folder, name);
    AUTO_FREE char *real = realpath(file, NULL);
    if (!real || !path_is_within(real, folder))
        return error_set(err, -EINVAL, "its descriptor %s is a link that leaves its folder", name);
    return 0;
}

static int load_builtin(const char *name, enum source_use use, const struct pull_options *pull,
                        const struct publishing *publishing, struct member *ret, struct error *err)
{
    AUTO_FREE char *file = NULL;
    ret->builtin = true;
    ret->origin = xasprintf("builtin:%s", name);
    int r = builtin_descriptor(name, &file, err);
    if (r < 0)
        return r;
    return load_path(file, use, pull, publishing, ret, err);
}

static int load_git(const char *ref, enum source_use use, const struct pull_options *pull,
                    const struct publishing *publishing, struct member *ret, struct error *err)
{
    if (pull->signer)
        return error_refuse(err, "%s is not in a registry, so it has no signature to verify", ref);
    AUTO_CHECKOUT struct checkout checkout = { 0 };
    int r = git_checkout(ref, pull, &checkout, err);
    if (r < 0)
        return r;
    r = check_in_checkout(checkout.path, err);
    if (r < 0)
        return error_wrap(err, r, "%s", ref);
    ret->origin = take_ptr(&checkout.origin);
    ret->name = take_ptr(&checkout.name);
    ret->tag = take_ptr(&checkout.revision);
    return load_path(checkout.path, use, pull, publishing, ret, err);
}

/* One layout often holds several Kits, each under a tag that is its name. */
static char *name_of_image(const char *ref, const struct image *image)
{
    if (after_prefix(ref, "oci:") && image->tag && !tag_version(image->tag) && !streq(image->tag, "latest"))
        return xstrdup(image->tag);
    return xstrdup(basename(image->origin));
}

static int load_image(const char *ref, const char *pin, const struct pull_options *pull, struct member *ret,
                      struct error *err)
{
    bool pinned = pin && !strchr(ref, '@') && !after_prefix(ref, "oci:");
    AUTO_FREE char *wanted = pinned ? xasprintf("%s@%s", ref, pin) : xstrdup(ref);
    AUTO_IMAGE struct image image = { 0 };
    int r = image_resolve(wanted, pull, &image, err);
    if (r < 0)
        return r;
    if (!text_is_utf8(slice_of(image.origin)))
        return error_set(err, -EINVAL, "the path %s is not UTF-8; rename it", image.origin);
    r = signature_verify(pull->signer, image.origin, image.digest, err);
    if (r < 0)
        return r;
    ret->name = name_of_image(ref, &image);
    ret->origin = take_ptr(&image.origin);
    ret->digest = take_ptr(&image.digest);
    ret->tag = take_ptr(&image.tag);
    ret->image = take_ptr(&image.config);
    ret->layers = take_ptr(&image.layers);

    const json_t *text = json_object_get(image.annotations, DESCRIPTOR_ANNOTATION);
    if (text && !json_is_string(text))
        return error_set(err, -EINVAL, "%s: the annotation " DESCRIPTOR_ANNOTATION " is not a string", ref);
    ret->plain_image = !text;
    struct slice descriptor = slice_of(ASKS_NOTHING);
    if (text)
        descriptor = (struct slice){ json_string_value(text), json_string_length(text) };
    return kit_parse(ref, descriptor, KIT_PUBLISHED, &ret->kit, err);
}

static bool holds_descriptor(const char *path)
{
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_FREE char *name = NULL;
    return folder_find_descriptor(path, &name, &ignored) == 0;
}

bool source_is_path(const char *ref)
{
    const char *dot = strrchr(ref, '.');
    return ref[0] == '.' || ref[0] == '/' || (!strchr(ref, ':') && (streq(dot, ".yaml") || streq(dot, ".yml")));
}

/* Empty if no image can have that name. */
static char *docker_hub_hint(const char *word)
{
    AUTO_FREE char *image = xasprintf("%s:latest", word);
    for (char *c = image; *c; c++)
        *c = (char)tolower((unsigned char)*c);
    AUTO_ERROR struct error ignored = { 0 };
    AUTO_REFERENCE struct reference reference = { 0 };
    if (reference_parse(image, &reference, &ignored) < 0)
        return xstrdup("");
    return xasprintf(" For the image on Docker Hub, write %s", image);
}

/*
 * An unknown bare word is looked for on Docker Hub. One that is close to the name of a built-in Kit or a sandbox is more
 * likely a typing mistake, and would run a stranger's image, so it is refused with a hint.
 */
static int check_spelling(const char *ref, enum source_use use, struct error *err)
{
    if (strpbrk(ref, "/:@") || image_was_pulled(ref))
        return 0;
    AUTO_STRV struct strv kits = { 0 }, sandboxes = { 0 };
    AUTO_ERROR struct error ignored = { 0 };
    builtin_list(&kits);
    strv_add(&kits, "host");
    if (use == SOURCE_TO_RUN)
        sandbox_list_names(&sandboxes, &ignored);
    const char *sandbox = spelling_nearest(ref, &sandboxes), *kit = spelling_guess(ref, &kits);
    /* A sandbox may be named after its image. */
    if (streq(sandbox, ref))
        sandbox = NULL;
    if (!sandbox && !kit)
        return 0;
    AUTO_FREE char *hint = docker_hub_hint(ref);
    return error_set(err, -ENOENT, "there is no built-in Kit '%s'; did you mean %s'%s'?%s", ref,
                     kit ? "" : "the sandbox ", kit ?: sandbox, hint);
}

int source_load(const char *ref, enum source_use use, const char *pin, const struct pull_options *pull,
                struct member *ret, struct error *err)
{
    if (!*ref || !text_is_utf8(slice_of(ref)))
        return error_set(err, -EINVAL, "\"%s\" is not a reference to a Kit", ref);
    ret->ref = xstrdup(ref);
    if (streq(ref, "host"))
        return load_host(ret, err);
    if (builtin_exists(ref) && !(use == SOURCE_TO_CHECK && holds_descriptor(ref)))
        return load_builtin(ref, use, pull, NULL, ret, err);
    if (source_is_path(ref) || (!is_for_sandbox(use) && access(ref, F_OK) == 0))
        return load_path(ref, use, pull, NULL, ret, err);
    if (after_prefix(ref, GIT_PREFIX))
        return load_git(ref, use, pull, NULL, ret, err);
    /* Guessing either way could run a Kit that the user never meant. */
    if (use != SOURCE_TO_REVISE && holds_descriptor(ref))
        return error_set(err, -EINVAL, "%s could be the folder here or an image; write ./%s, or the image with its tag",
                         ref, ref);
    if (is_for_sandbox(use)) {
        int r = exposure_check_layout(ref, err);
        if (r < 0)
            return r;
    }
    if (!pin && use != SOURCE_TO_REVISE) {
        int r = check_spelling(ref, use, err);
        if (r < 0)
            return r;
    }
    return load_image(ref, pin, pull, ret, err);
}

int source_publish(const char *ref, const struct pull_options *pull, const struct publishing *publishing,
                   struct member *ret, struct error *err)
{
    if (!*ref || !text_is_utf8(slice_of(ref)))
        return error_set(err, -EINVAL, "\"%s\" is not a reference to a Kit", ref);
    ret->ref = xstrdup(ref);
    if (builtin_exists(ref) && holds_descriptor(ref))
        return error_set(err, -EINVAL, "%s could be the folder here or the built-in Kit; write ./%s, or go elsewhere",
                         ref, ref);
    if (builtin_exists(ref))
        return load_builtin(ref, SOURCE_TO_RUN, pull, publishing, ret, err);
    if (after_prefix(ref, GIT_PREFIX))
        return load_git(ref, SOURCE_TO_RUN, pull, publishing, ret, err);
    return load_path(ref, SOURCE_TO_RUN, pull, publishing, ret, err);
}
