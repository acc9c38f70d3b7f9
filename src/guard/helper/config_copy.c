#include "guard/helper/config_copy.h"

#include <fnmatch.h>

#include "base/alloc.h"
#include "git/config.h"
#include "git/settings.h"
#include "guard/helper/layers.h"
#include "guard/helper/policy.h"

/* A missing file is an empty one. */
static int read_config(enum layer layer, const char *path, struct buf *out)
{
    int r = layer_read(layer, path, GIT_MAX_CONFIG_BYTES, out);
    return r == -ENOENT ? 0 : r;
}

/* Appends the host's text with the sandbox's changes. False if one of the three cannot be parsed. */
static bool merge(struct slice base, struct slice ours, struct slice theirs, struct buf *out)
{
    AUTO_JSON json_t *before = git_config_parse(base), *own = git_config_parse(ours), *host = git_config_parse(theirs);
    if (!before || !own || !host)
        return false;
    AUTO_JSON json_t *changes = git_settings_to_keep(before, own, host);
    return git_config_change(theirs, changes, out);
}

int config_copy_refresh(const char *path)
{
    struct stat st;
    if (layer_stat(LAYER_STORE, path, &st) < 0 || !S_ISREG(st.st_mode))
        return 0;
    AUTO_BUF struct buf base = { 0 }, host = { 0 }, own = { 0 }, merged = { 0 };
    int r = read_config(LAYER_BASES, path, &base);
    if (r < 0)
        return r;
    r = read_config(LAYER_HOST, path, &host);
    if (r < 0 || slice_equal(buf_slice(&base), buf_slice(&host)))
        return r;
    r = read_config(LAYER_STORE, path, &own);
    if (r < 0)
        return r;
    /* While the user has a typing error in theirs, the sandbox keeps what it has. */
    AUTO_JSON json_t *valid = git_config_parse(buf_slice(&host));
    if (!valid)
        return 0;
    if (!merge(buf_slice(&base), buf_slice(&own), buf_slice(&host), &merged))
        return store_forget(path);
    r = store_write(LAYER_STORE, path, buf_slice(&merged), st.st_mode);
    return r < 0 ? r : store_write(LAYER_BASES, path, buf_slice(&host), 0600);
}

/* A branch that has lost its remote gets only the same one again, or two changes would do what one may not. */
static bool replaces_remote(const char *path, const json_t *present, const char *name, const json_t *values)
{
    static json_t *removed;
    if (fnmatch("branch.*.remote", name, 0) != 0)
        return false;
    if (!removed)
        removed = json_object();
    AUTO_FREE char *key = xasprintf("%s %s", path, name);
    if (json_array_size(values) == 0) {
        json_object_set_nocheck(removed, key, json_object_get(present, name));
        return false;
    }
    const json_t *former = json_object_get(removed, key);
    return former && !json_equal(former, values);
}

static void spare_users_settings(const char *path, const json_t *present, json_t *changes)
{
    AUTO_STRV struct strv refused = { 0 };
    JSON_EACH_KEY(name, values, changes)
        if (policy_is_users_setting(name) || replaces_remote(path, present, name, values))
            strv_add(&refused, name);
    STRV_EACH(name, &refused)
        json_object_del(changes, name);
}

int config_copy_set(const char *path, const char *in_git, struct slice text, mode_t mode, struct buf *for_host)
{
    AUTO_BUF struct buf host = { 0 };
    int r = read_config(LAYER_HOST, path, &host);
    if (r < 0)
        return r;
    r = store_write(LAYER_BASES, path, buf_slice(&host), 0600);
    if (r < 0)
        return r;
    r = store_write(LAYER_STORE, path, text, mode);
    if (r < 0)
        return r;

    AUTO_JSON json_t *present = git_config_parse(buf_slice(&host)), *wanted = git_config_parse(text);
    if (!present || !wanted) {
        buf_add(for_host, buf_str(&host), host.len);
        return 0;
    }
    /* A worktree is the user's repository too, whoever has made it. */
    AUTO_FREE char *folder = parent_of(path);
    bool is_users = !policy_was_made(folder) || !after_prefix(in_git, "modules/") || strstr(in_git, "/worktrees/");
    AUTO_JSON json_t *changes = git_settings_to_pass(in_git, present, wanted, is_users);
    spare_users_settings(path, present, changes);
    if (!git_config_change(buf_slice(&host), changes, for_host))
        return -EIO;
    return for_host->len > GIT_MAX_CONFIG_BYTES ? -EFBIG : 0;
}

int config_copy_passed(const char *path, struct slice on_host)
{
    AUTO_BUF struct buf own = { 0 };
    if (read_config(LAYER_STORE, path, &own) == 0 && on_host.len > 0 && slice_equal(buf_slice(&own), on_host))
        return store_forget(path);
    return store_write(LAYER_BASES, path, on_host, 0600);
}
