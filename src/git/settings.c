#include "git/settings.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "git/commands.h"
#include "git/values.h"

/* clang-format off */
static const char *const identity[] = {
    "author.email", "author.name", "committer.email", "committer.name", "user.email", "user.name", NULL,
};
/* They run nothing, but in the user's repository they would change its format, its checks, or what a push sends. */
static const char *const of_new_repository[] = {
    "commit.gpgsign", "core.bare", "core.ignorecase", "core.precomposeunicode", "core.repositoryformatversion",
    "core.symlinks", "extensions.objectformat", "extensions.refstorage", "index.*", "lfs.*.access", "push.default",
    "remote.*.mirror", "remote.*.push", "rerere.*", "tag.gpgsign", NULL,
};
static const char *const names_place[] = { "branch.*.remote", "remote.*.url", "submodule.*.url", NULL };
static const char *const known_schemes[] = { "https://*", "http://*", "ssh://*", "git://*", "file:///*", NULL };
/* clang-format on */

static bool is_one_of(const char *const *patterns, const char *text)
{
    while (*patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return *patterns != NULL;
}

/* For any other scheme, and for "NAME::", git runs a helper. */
static bool is_plain_place(const char *url)
{
    if (!url || url[0] == '-' || strchr(url, '\n'))
        return false;
    return is_one_of(known_schemes, url) || (!strstr(url, "::") && !strstr(url, "://"));
}

/* What `git submodule` writes: up from modules/NAME to the top of the work tree, and down from there. */
static bool is_submodule_folder(const char *path, const char *folder)
{
    if (!folder || !after_prefix(path, "modules/"))
        return false;
    for (const char *slash = path; folder && slash; slash = strchr(slash + 1, '/'))
        folder = after_prefix(folder, "../");
    if (!folder)
        return false;
    AUTO_FREE char *framed = xasprintf("/%s/", folder);
    return !strstr(framed, "/../") && !strcasestr(framed, "/.git/");
}

bool git_setting_is_harmless(const char *path, const char *name, const json_t *values)
{
    if (git_preference_is_valid(name, values) || is_one_of(of_new_repository, name))
        return true;
    if (json_array_size(values) == 1 && git_is_lfs_setting(name, json_string_value(json_array_get(values, 0))))
        return true;
    bool is_worktree = streq(name, "core.worktree");
    if (!is_worktree && !is_one_of(names_place, name))
        return false;
    JSON_EACH(value, values) {
        const char *text = json_string_value(value);
        if (is_worktree ? !is_submodule_folder(path, text) : !is_plain_place(text))
            return false;
    }
    return true;
}

bool git_setting_is_identity(const char *name)
{
    return is_one_of(identity, name);
}

static bool has_remote(const json_t *settings, struct slice remote)
{
    AUTO_FREE char *name = xasprintf("remote.%.*s.url", SLICE_ARGS(remote));
    return json_object_get(settings, name) != NULL;
}

static bool may_set(const json_t *host, const char *name, const json_t *values)
{
    bool is_branchs_remote = fnmatch("branch.*.remote", name, 0) == 0;
    if ((is_branchs_remote || git_setting_is_identity(name)) && json_object_get(host, name))
        return false;
    if (!is_branchs_remote && !git_preference_is_valid(name, values))
        return false;
    if (after_prefix(name, "remote.")) {
        const char *remote = strchr(name, '.') + 1;
        return has_remote(host, (struct slice){ remote, (size_t)(strrchr(name, '.') - remote) });
    }
    if (!is_branchs_remote)
        return true;
    /* Git takes what is no remote's name for a URL. */
    const char *remote = json_array_size(values) == 1 ? json_string_value(json_array_get(values, 0)) : NULL;
    return remote && (streq(remote, ".") || has_remote(host, slice_of(remote)));
}

/* These go when a branch is deleted or renamed. */
static bool may_remove(const char *name)
{
    return fnmatch("branch.*.*", name, 0) == 0 &&
           (git_preference_is_valid(name, NULL) || fnmatch("branch.*.remote", name, 0) == 0);
}

/* Whether `name` is the upstream of a branch whose remote stays in the sandbox. It would be taken for another's. */
static bool follows_private_remote(const json_t *host, const json_t *wanted, const char *name)
{
    if (fnmatch("branch.*.merge", name, 0) != 0)
        return false;
    AUTO_FREE char *remote = xasprintf("%.*s.remote", (int)(strrchr(name, '.') - name), name);
    const json_t *values = json_object_get(wanted, remote);
    return values && !json_equal(values, json_object_get(host, remote)) && !may_set(host, remote, values);
}

json_t *git_settings_to_pass(const char *path, const json_t *host, const json_t *wanted, bool is_users)
{
    json_t *changes = json_object();
    JSON_EACH_KEY(name, values, wanted) {
        if (json_equal(values, json_object_get(host, name)))
            continue;
        bool passes = is_users ? may_set(host, name, values) && !follows_private_remote(host, wanted, name)
                               : git_setting_is_harmless(path, name, values);
        if (passes)
            json_object_set_nocheck(changes, name, values);
    }
    JSON_EACH_KEY(name, values, host) {
        if (json_object_get(wanted, name))
            continue;
        bool passes = is_users ? may_remove(name) && !follows_private_remote(host, wanted, name)
                               : git_setting_is_harmless(path, name, values);
        if (passes)
            json_object_set_new_nocheck(changes, name, json_array());
    }
    return changes;
}

static bool agree(const json_t *a, const json_t *b, const char *name)
{
    const json_t *first = json_object_get(a, name), *second = json_object_get(b, name);
    return first == second || json_equal(first, second);
}

json_t *git_settings_to_keep(const json_t *base, const json_t *ours, const json_t *theirs)
{
    json_t *changes = json_object();
    JSON_EACH_KEY(name, values, ours)
        if (!agree(base, ours, name) && agree(base, theirs, name))
            json_object_set_nocheck(changes, name, values);
    JSON_EACH_KEY(name, values, base)
        if (!json_object_get(ours, name) && agree(base, theirs, name))
            json_object_set_new_nocheck(changes, name, json_array());
    return changes;
}
