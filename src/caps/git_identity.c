#include "caps/git_identity.h"

#include "base/alloc.h"
#include "base/process.h"
#include "base/text.h"
#include "caps/rows.h"
#include "compose/plan.h"
#include "workspace/workspace.h"

bool git_identity_is_complete(const struct git_identity *identity)
{
    return slice_trim(slice_of(identity->name ?: "")).len > 0 && slice_trim(slice_of(identity->email ?: "")).len > 0;
}

bool git_identity_is_given(const struct sandbox *sandbox)
{
    const struct git_identity *identity = &sandbox->settings.git_identity;
    return plan_capability(sandbox->plan, SANDBOX_TYPE("git-identity@1")) || (identity->is_chosen && identity->name);
}

/* From "/", so that no workspace, which a sandbox may have written, has a say. */
static void read_from_git(struct git_identity *identity)
{
    static const char *const argv[] = {
        "git", "-C", "/", "config", "--global", "--includes", "--null", "--get-regexp", "^user\\.(name|email)$", NULL
    };
    AUTO_BUF struct buf output = { 0 }, errors = { 0 };
    AUTO_ERROR struct error ignored = { 0 };

    struct capture capture = { .output = &output, .errors = &errors, .limit = 64 << 10, .timeout_ms = 10000 };
    if (spawn_capture(argv, &capture, &ignored) != 0)
        return;
    for (struct slice rest = buf_slice(&output), value, key; slice_take_field(&rest, '\0', &value);)
        if (slice_take_field(&value, '\n', &key) && text_is_utf8(value))
            text_replace(slice_is(key, "user.name") ? &identity->name : &identity->email, slice_dup(value));
}

/* The sandbox's, or else the host's, for which git is run only once. */
static const struct git_identity *find_identity(const struct settings *settings)
{
    if (settings->git_identity.name || settings->git_identity.is_withheld)
        return &settings->git_identity;
    static struct git_identity hosts;
    static bool is_read;
    if (!is_read)
        read_from_git(&hosts);
    is_read = true;
    return &hosts;
}

static char *refuse(const struct cap_request *request)
{
    const struct git_identity *identity = find_identity(request->settings);
    if (identity->is_withheld)
        return xstrdup("--git-identity off withholds your name and email");
    if (git_identity_is_complete(identity))
        return NULL;
    return xstrdup("'git config --global' has no user.name or no user.email; set both, or pass "
                   "--git-identity 'NAME <EMAIL>'");
}

static int contribute(const struct sandbox *sandbox, UNUSED const void *facts, struct setup *setup, struct error *err)
{
    if (!git_identity_is_given(sandbox))
        return 0;
    const json_t *env = json_object_get(sandbox->plan, "env");
    const char *home = json_get_str(env, "HOME") ?: sandbox->settings.user.home;
    const char *chosen = json_get_text(env, "GIT_CONFIG_GLOBAL");
    AUTO_FREE char *path = chosen[0] == '/' ? xstrdup(chosen) : xasprintf("%s/.gitconfig", home);
    if (workspaces_hold_inside(sandbox, path))
        return error_refuse(err, "the git identity would go to %s, which is in a workspace; share a smaller folder",
                            path);
    return json_array_append_new(setup->install_files, json_pack("{s:s, s:{s:s, s:s}, s:i}", "path", path, "gitUser",
                                                                 "name", sandbox->settings.git_identity.name, "email",
                                                                 sandbox->settings.git_identity.email, "mode", 0644));
}

/* The host's identity may change, but the one that is written into the root stays. */
static int pin(struct sandbox *sandbox, struct error *err)
{
    if (!git_identity_is_given(sandbox))
        return 0;
    const struct git_identity *found = find_identity(&sandbox->settings);
    struct git_identity *own = &sandbox->settings.git_identity;
    if (found != own && git_identity_is_complete(found)) {
        own->name = xstrdup(found->name);
        own->email = xstrdup(found->email);
    }
    /* A place that will be refused is refused now, before the sandbox is touched. */
    AUTO_SETUP struct setup trial = setup_new("install", SETUP_HOOKS);
    return contribute(sandbox, NULL, &trial, err);
}

const struct cap_type cap_git_identity = {
    .types = { SANDBOX_TYPE("git-identity@1") },
    .without_kit = true,
    .needs_no_start = true,
    .options = git_identity_options,
    .refuse = refuse,
    .pin = pin,
    .parts = SETUP_HOOKS,
    .contribute = contribute,
};
