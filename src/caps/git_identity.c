#include "caps/git_identity.h"

#include "base/alloc.h"
#include "base/process.h"
#include "compose/plan.h"
#include "workspace/workspace.h"

static bool is_complete(const json_t *identity)
{
    return slice_trim(slice_of(json_get_text(identity, "name"))).len > 0 &&
           slice_trim(slice_of(json_get_text(identity, "email"))).len > 0;
}

int git_identity_choose(const char *option, json_t *settings, struct error *err)
{
    if (streq(option, "off"))
        return json_object_set_new(settings, "gitIdentity", json_false());
    struct slice text = slice_trim(slice_of(option));
    const char *open = strrchr(option, '<');
    AUTO_JSON json_t *identity = NULL;
    if (open && text.data[text.len - 1] == '>') {
        struct slice name = slice_trim((struct slice){ option, (size_t)(open - option) });
        identity = json_pack("{s:s%, s:s%}", "name", name.data, name.len, "email", open + 1,
                             (size_t)(text.data + text.len - open - 2));
    }
    if (!is_complete(identity))
        return error_set(err, -EINVAL, "--git-identity is 'NAME <EMAIL>' or off, not '%s'", option);
    json_object_set_new(settings, "gitIdentityChosen", json_true());
    return json_object_set(settings, "gitIdentity", identity);
}

bool git_identity_is_given(const struct sandbox *sandbox)
{
    const json_t *settings = sandbox->settings;
    return plan_capability(sandbox->plan, SANDBOX_TYPE("git-identity@1")) ||
           (json_get_bool(settings, "gitIdentityChosen") && json_is_object(json_object_get(settings, "gitIdentity")));
}

/* From "/", so that no workspace, which a sandbox may have written, has a say. */
static json_t *read_from_git(void)
{
    static const char *const argv[] = {
        "git", "-C", "/", "config", "--global", "--includes", "--null", "--get-regexp", "^user\\.(name|email)$", NULL
    };
    AUTO_BUF struct buf output = { 0 }, errors = { 0 };
    AUTO_ERROR struct error ignored = { 0 };
    json_t *identity = json_object();
    struct capture capture = { .output = &output, .errors = &errors, .limit = 64 << 10, .timeout_ms = 10000 };
    if (spawn_capture(argv, &capture, &ignored) != 0)
        return identity;
    for (struct slice rest = buf_slice(&output), value, key; slice_take_field(&rest, '\0', &value);)
        if (slice_take_field(&value, '\n', &key))
            json_object_set_new(identity, slice_is(key, "user.name") ? "name" : "email",
                                json_stringn(value.data, value.len));
    return identity;
}

static json_t *find_identity(const json_t *settings)
{
    static json_t *hosts;
    json_t *chosen = json_object_get(settings, "gitIdentity");
    if (!chosen && !hosts)
        hosts = read_from_git();
    return chosen ?: hosts;
}

char *git_identity_refusal(const json_t *settings)
{
    const json_t *identity = find_identity(settings);
    if (json_is_false(identity))
        return xstrdup("--git-identity off withholds your name and email");
    return is_complete(identity) ? NULL
                                 : xstrdup("'git config --global' has no user.name or no user.email; set both, or pass "
                                           "--git-identity 'NAME <EMAIL>'");
}

int git_identity_pin(struct sandbox *sandbox, struct error *err)
{
    if (!git_identity_is_given(sandbox))
        return 0;
    json_object_set(sandbox->settings, "gitIdentity", find_identity(sandbox->settings));
    AUTO_JSON json_t *files = json_array();
    return git_identity_files(sandbox, files, err);
}

int git_identity_files(const struct sandbox *sandbox, json_t *files, struct error *err)
{
    if (!git_identity_is_given(sandbox))
        return 0;
    const json_t *env = json_object_get(sandbox->plan, "env");
    const char *home = json_get_str(env, "HOME") ?: json_get_text(json_object_get(sandbox->settings, "user"), "home");
    const char *chosen = json_get_text(env, "GIT_CONFIG_GLOBAL");
    AUTO_FREE char *path = chosen[0] == '/' ? xstrdup(chosen) : xasprintf("%s/.gitconfig", home);
    if (workspaces_hold_inside(sandbox, path))
        return error_refuse(err, "the git identity would go to %s, which is in a workspace; share a smaller folder",
                            path);
    return json_array_append_new(files, json_pack("{s:s, s:O, s:i}", "path", path, "gitUser",
                                                  json_object_get(sandbox->settings, "gitIdentity"), "mode", 0644));
}
