#include "guard/helper/disarmed.h"

#include "base/alloc.h"
#include "git/config.h"
#include "guard/helper/layers.h"
#include "guard/helper/policy.h"

enum {
    MAX_HOOK_BYTES = 16 << 20
};

/* An empty file among the bases says that it has been done, so that a copy which the sandbox removes stays away. */
static void adopt(const char *path, bool is_config)
{
    AUTO_FREE char *aside = xasprintf("%s" GIT_DISARMED_SUFFIX, path);
    AUTO_BUF struct buf text = { 0 }, base = { 0 };
    struct stat st, done;
    if (layer_stat(LAYER_HOST, aside, &st) < 0 || layer_stat(LAYER_BASES, aside, &done) != -ENOENT)
        return;
    if (policy_judge(aside, false).hidden || layer_read(LAYER_HOST, aside, MAX_HOOK_BYTES, &text) < 0)
        return;
    if (is_config && (!git_harmless_form("config", buf_slice(&text), &base) ||
                      store_write(LAYER_BASES, path, buf_slice(&base), 0600) < 0))
        return;
    if (store_write(LAYER_STORE, path, buf_slice(&text), st.st_mode) == 0)
        store_write(LAYER_BASES, aside, slice_of(""), 0600);
}

static void adopt_hooks(const char *git_folder)
{
    AUTO_FREE char *hooks = path_join(git_folder, "hooks");
    AUTO_CLOSE int folder = layer_open(LAYER_HOST, hooks, O_RDONLY | O_DIRECTORY, 0);
    AUTO_STRV struct strv names = { 0 };
    if (folder >= 0)
        list_dir_at(folder, ".", &names);
    STRV_EACH(name, &names) {
        const char *suffix = strrchr(name, '.');
        if (!streq(suffix, GIT_DISARMED_SUFFIX) || suffix == name)
            continue;
        AUTO_FREE char *hook = xasprintf("%s/%.*s", hooks, (int)(suffix - name), name);
        struct stat st;
        if (layer_stat(LAYER_HOST, hook, &st) == -ENOENT)
            adopt(hook, false);
    }
}

void disarmed_adopt(const struct guard_plan *plan, const char *source)
{
    STRV_EACH(path, &plan->git_folders) {
        if (!path_is_within(path, source) || policy_judge(path, true).zone != ZONE_DATA)
            continue;
        AUTO_FREE char *config = path_join(path, "config");
        adopt(config, true);
        adopt_hooks(path);
    }
}
